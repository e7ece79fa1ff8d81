"""The release gate: decide whether a workspace's model becomes the current release."""

import json
import logging
from typing import Any

import polars as pl

from eanbs.bundle import Manifest, model_id
from eanbs.config import Params
from eanbs.copies.store import StillStore
from eanbs.curation.folds import is_training_post
from eanbs.curation.parquet import read_parquet
from eanbs.curation.posts import copy_encoder_revision, load_posts_and_feed
from eanbs.curation.shards import Shards
from eanbs.errors import EanbsError
from eanbs.evaluation.leakage import copies_of_training_posts
from eanbs.evaluation.measuring import measure_bundle, score_curated, workspace_detector
from eanbs.metrics.records import Metrics
from eanbs.operations.releases import Release, Releases
from eanbs.runtime import PARITY
from eanbs.storage.hashing import hash_file
from eanbs.training import baselines
from eanbs.workspace import Workspace

log = logging.getLogger(__name__)

MAX_POSTS = 5000
"""The cap on the gate's test posts. Keys are hashes, so the first ones are a uniform random sample."""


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
    log.info("Released %s: %s Use it as %s", published.name, evidence["reason"], releases.link)
    return published


def _judge(workspace: Workspace, params: Params, candidate: Release, current: Release | None) -> dict[str, Any]:
    posts = load_posts_and_feed(workspace)
    shards = Shards(workspace.images)
    summary = workspace.summary("export")
    parity = json.loads(summary.read_bytes())["parity_difference"] if summary.exists() else None
    evidence: dict[str, Any] = {"parity_difference": parity}
    if parity is None or not parity <= PARITY:
        raise Refused("the bundle has not passed its parity check. Run the pipeline again.", evidence)
    if {hash_file(workspace.splits), hash_file(candidate.splits)} != {Manifest.load(candidate.bundle).data_revision}:
        raise Refused("the bundle was trained on another split. Run the pipeline again.", evidence)

    fair = posts_new_to_both(posts, workspace, current)
    labelled, test = fair.filter(is_feed=False), posts.filter(is_feed=False, split="test")
    # Add feed posts as negatives, or a model that flags ordinary posts would win. Cap them at the labelled negatives.
    fair = pl.concat([labelled, fair.filter("is_feed").head(len(labelled.filter(label=0)))])
    groups = {name: labelled.filter(label=label)["group"].n_unique() for name, label in (("fake", 1), ("real", 0))}
    evidence |= {"test_posts": len(test), "unseen_posts": len(labelled), "unseen_groups": groups}
    evidence["unseen_feed_posts"] = len(fair) - len(labelled)
    if min(groups.values()) < params.nightly.min_groups:
        raise Refused(
            f"too few posts to judge on. Of {evidence['test_posts']} test posts, {len(labelled)} are new to "
            f"{'both models' if current else 'the model'}: {groups['fake']} fake and {groups['real']} real groups, "
            f"where nightly.min_groups asks for {params.nightly.min_groups} of each. Label more posts.",
            evidence,
        )

    detector = workspace_detector(candidate.bundle)
    rivals = {"tfidf": baselines.tfidf(posts.filter(is_training_post(params)), fair)}
    scores = _score(candidate, fair, shards)
    if len(fair) > len(labelled):  # Must also pass on labelled posts alone, not just separate them from the feed.
        alone = {"tfidf": rivals["tfidf"][: len(labelled)]}
        compare(
            measure_bundle(detector, labelled, scores.head(len(labelled)), alone).metrics,
            0,
            evidence | {"unseen_feed_posts": 0},
        )
    if current:
        rivals["current"] = _score(current, fair, shards)["p_fake"].to_numpy()
    earlier_loss = json.loads(current.record.read_bytes()).get("loss", 0.0) if current else 0.0
    return compare(measure_bundle(detector, fair, scores, rivals).metrics, earlier_loss, evidence)


def compare(metrics: Metrics, earlier_loss: float, evidence: dict[str, Any]) -> dict[str, Any]:
    """Return the evidence, or raise `Refused` if the candidate is significantly worse than TF-IDF or the incumbent.

    A release's `loss` is the cumulative drop in AUC since the best release. It counts against the next candidate,
    so that a series of insignificant drops cannot add up.
    """
    rivals = {name: each for name, each in metrics.baselines.items() if name != "majority"}
    auc = {name: each.auc or 0 for name, each in {"candidate": metrics, **rivals}.items()}
    spread, lead = metrics.intervals["auc"], {name: each.lead["auc"] for name, each in rivals.items()}
    evidence = evidence | {
        "auc": auc,
        "interval": dict(spread),
        "lead": {name: dict(each) for name, each in lead.items()},
    }
    of_the_feed = evidence.get("unseen_feed_posts", 0)
    posts = f"{metrics.posts - of_the_feed:,} unseen labelled posts"
    posts += f" and {of_the_feed:,} of the feed, which count as real," if of_the_feed else ""
    measured = f"on {posts} its AUC is {auc['candidate']:.3f}"
    if spread.low <= 0.5:
        raise Refused(f"{measured}, which is not clearly above the majority class's 0.5.", evidence)
    if "current" in rivals:
        evidence["loss"] = max(0.0, earlier_loss + auc["current"] - auc["candidate"])
        if lead["current"].high < 0:
            raise Refused(f"{measured}, clearly below the current release's {auc['current']:.3f}.", evidence)
        if auc["candidate"] < auc["current"] and lead["current"].high < earlier_loss:
            raise Refused(
                f"{measured}, against the current release's {auc['current']:.3f}. With the {earlier_loss:.3f} that "
                "earlier releases gave up, that is a significant loss.",
                evidence,
            )
    if lead["tfidf"].high < 0:
        raise Refused(f"{measured}, clearly below TF-IDF's {auc['tfidf']:.3f}.", evidence)
    and_current = f" or the current release's {auc['current']:.3f}" if "current" in rivals else ""
    return evidence | {"reason": f"{measured}, which is not clearly below TF-IDF's {auc['tfidf']:.3f}{and_current}."}


def posts_new_to_both(posts: pl.DataFrame, workspace: Workspace, current: Release | None) -> pl.DataFrame:
    """Select the test posts of which neither model saw a copy in training or validation (which also shapes a model)."""
    if not current:
        return posts.filter(~pl.col("seen"), split="test").head(MAX_POSTS)
    keys = read_parquet(current.splits).filter(pl.col("split") != "test")["key"]
    known = pl.col("key").is_in(keys.implode()).any().over("group")
    fair = posts.filter(~pl.col("seen") & ~known, split="test").head(MAX_POSTS)
    # The current release's training posts may have left the sources since, so search the release's own index.
    stills = StillStore.read_only(workspace.stills)
    shards = Shards(workspace.images, workspace.frames)
    traced = copies_of_training_posts(current.bundle, fair, stills, copy_encoder_revision(workspace), shards.content)
    if traced is None:
        raise EanbsError(f"{current.folder} has lost its training posts. Roll back to another release.")
    return fair.filter(~pl.col("group").is_in(fair["group"].filter(traced).implode()))


def _score(release: Release, posts: pl.DataFrame, shards: Shards) -> pl.DataFrame:
    """Score posts. An unscorable post gets 0.5, so that a model gains nothing from lower coverage."""
    scores = score_curated(workspace_detector(release.bundle), posts, shards)
    return scores.with_columns(pl.col("p_fake").fill_null(0.5))
