"""Decide whether a workspace's model becomes the current release."""

import json
import logging
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import polars as pl
from numpy.typing import NDArray
from sklearn.metrics import roc_auc_score

from eanbs.bundle import PARITY, Manifest, model_id
from eanbs.config import Params
from eanbs.copies.labelled import LabelledIndex
from eanbs.curation.folds import is_learnt
from eanbs.curation.posts import load_posts, raw_post
from eanbs.curation.shards import Shards
from eanbs.errors import EanbsError
from eanbs.evaluation.measures import interval, leads, resample
from eanbs.hashing import hash_file
from eanbs.operations.releases import Release, Releases
from eanbs.preprocessing.images import CORES, with_decoded
from eanbs.scoring.detector import Detector
from eanbs.scoring.embedders import CopyEmbedder
from eanbs.training import baselines
from eanbs.workspace import Workspace

log = logging.getLogger(__name__)

MAX_POSTS = 5000
"""Keys are hashes, so the first ones are a fair sample."""


class Refused(EanbsError):
    def __init__(self, reason: str, evidence: dict[str, Any]) -> None:
        super().__init__(f"Not released: {reason}")
        self.evidence = evidence


def release(workspace: Workspace, params: Params) -> Release:
    """Release the workspace's model if it passes, and return the release that is then current.

    A model is released at most once, so that this never undoes a rollback.
    """
    releases = Releases(workspace)
    current = releases.current()
    if current and (earlier := releases.find(model_id(workspace.bundle))):
        log.info("This model is already release %s. The current release stays %s.", earlier.name, current.name)
        return current
    with releases.candidate() as candidate:
        evidence = _judge(workspace, params, candidate, current)
        published = releases.publish(candidate, current, evidence)
    log.info("Released %s: %s", published.name, json.dumps(evidence))
    return published


def _judge(workspace: Workspace, params: Params, candidate: Release, current: Release | None) -> dict[str, Any]:
    posts, shards = load_posts(workspace), Shards(workspace.images, workspace.frames)
    summary = workspace.summary("export")
    parity = json.loads(summary.read_bytes())["parity_difference"] if summary.exists() else None
    evidence: dict[str, Any] = {"parity_difference": parity}
    if parity is None or not parity <= PARITY:
        raise Refused("the bundle has not passed its parity check. Run the pipeline again.", evidence)
    if {hash_file(workspace.splits), hash_file(candidate.splits)} != {Manifest.load(candidate.bundle).data_revision}:
        raise Refused("the bundle was trained on another split. Run the pipeline again.", evidence)

    fair = posts_new_to_both(posts, shards, current)
    groups = {name: fair.filter(label=label)["group"].n_unique() for name, label in (("fake", 1), ("real", 0))}
    evidence |= {"test_posts": len(posts.filter(split="test")), "unseen_posts": len(fair), "unseen_groups": groups}
    if min(groups.values()) < params.nightly.min_groups:
        raise Refused(
            f"too few posts to judge on. Of {evidence['test_posts']} test posts, {len(fair)} are new to "
            f"{'both models' if current else 'the model'}: {groups['fake']} fake and {groups['real']} real groups, "
            f"where nightly.min_groups asks for {params.nightly.min_groups} of each. Label more posts.",
            evidence,
        )

    scores = {
        "candidate": _score(candidate, fair, shards),
        "tfidf": baselines.tfidf(posts.filter(is_learnt(params)), fair),
    }
    if current:
        scores["current"] = _score(current, fair, shards)
    earlier_loss = json.loads(current.record.read_bytes()).get("loss", 0.0) if current else 0.0
    return compare_scores(fair, scores, earlier_loss, evidence)


def compare_scores(
    posts: pl.DataFrame, scores: dict[str, NDArray[np.float64]], earlier_loss: float, evidence: dict[str, Any]
) -> dict[str, Any]:
    """Refuse a candidate that is worse than TF-IDF or the current release beyond the noise, or return the evidence.

    A release's `loss` is the AUC that it and the releases before it have given up since the best one. It counts
    against the next candidate, so that losses within the noise cannot add up.
    """
    labels, groups, ours = posts["label"].to_numpy(), posts["group"].to_numpy(), scores["candidate"]
    auc = {name: float(roc_auc_score(labels, each)) for name, each in scores.items()}
    spread = interval(resample(labels, ours, groups)["auc"])
    lead = {name: leads(labels, ours, each, groups)["auc"] for name, each in scores.items() if name != "candidate"}
    evidence = evidence | {
        "auc": auc,
        "interval": dict(spread),
        "lead": {name: dict(each) for name, each in lead.items()},
    }
    measured = f"on {len(posts)} unseen posts its AUC is {auc['candidate']:.3f}"
    if spread.low <= 0.5:
        raise Refused(f"{measured}, which is not clearly above the majority class's 0.5.", evidence)
    if "current" in scores:
        evidence["loss"] = max(0.0, earlier_loss + auc["current"] - auc["candidate"])
        if lead["current"].high < 0:
            raise Refused(f"{measured}, clearly below the current release's {auc['current']:.3f}.", evidence)
        if auc["candidate"] < auc["current"] and lead["current"].high < earlier_loss:
            raise Refused(
                f"{measured}, against the current release's {auc['current']:.3f}. With the {earlier_loss:.3f} that "
                "earlier releases gave up, that is a loss beyond the noise.",
                evidence,
            )
    if lead["tfidf"].high < 0:
        raise Refused(f"{measured}, clearly below TF-IDF's {auc['tfidf']:.3f}.", evidence)
    return evidence


def posts_new_to_both(posts: pl.DataFrame, shards: Shards, current: Release | None) -> pl.DataFrame:
    """Select the test posts that neither model learnt from, nor from a copy of. Validation posts shape a model too."""
    if not current:
        return posts.filter(~pl.col("seen"), split="test").head(MAX_POSTS)
    keys = pl.read_parquet(current.splits).filter(pl.col("split") != "test")["key"]
    known = pl.col("key").is_in(keys.implode()).any().over("group")
    fair = posts.filter(~pl.col("seen") & ~known, split="test").head(MAX_POSTS)
    # What the current release learnt from may have left the sources since, so its own index is searched.
    learnt, embedder = LabelledIndex(current.labelled, keys.to_arrow()), CopyEmbedder(current.bundle)

    def copies_a_picture(still: dict[str, str]) -> bool:
        content = shards.content(still["key"])
        return bool(learnt.with_picture(with_decoded(content, embedder.embed), lambda: content, still["words"], 1))

    def is_traced(post: dict[str, Any]) -> bool:
        return bool(learnt.with_text(post["text"], post["words"])) or any(map(copies_a_picture, post["stills"]))

    with ThreadPoolExecutor(CORES) as pool:
        traced = pl.Series(pool.map(is_traced, fair.iter_rows(named=True)), dtype=pl.Boolean)
    return fair.filter(~pl.col("group").is_in(fair["group"].filter(traced).implode()))


def _score(model: Release, posts: pl.DataFrame, shards: Shards) -> NDArray[np.float64]:
    """Score posts as the daily job would. A post that a model cannot read counts as a toss-up."""
    raw = (raw_post(text, image, shards) for text, image in posts.select("text", "image").iter_rows())
    return np.array(
        [0.5 if each.p_fake is None else each.p_fake for each in Detector.load(model.bundle).score_posts(raw)]
    )
