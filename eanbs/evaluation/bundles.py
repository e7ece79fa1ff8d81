"""Measure a bundle on any labelled table, alone or beside another bundle or a column of scores."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

import polars as pl

from eanbs.config import Source
from eanbs.curation.folds import groups_per_label
from eanbs.curation.parquet import read_parquet
from eanbs.errors import EanbsError, Place, options_as_settings
from eanbs.evaluation.labelled_table import LabelledTable
from eanbs.evaluation.leakage import copies_of_training_posts
from eanbs.evaluation.measuring import measure_bundle, observed_prevalence
from eanbs.evaluation.report import Report
from eanbs.evaluation.summary import MIN_GROUPS_PER_LABEL, measure_slices
from eanbs.metrics.records import BaselineMetrics, Metrics
from eanbs.scoring.batch import score_snapshot
from eanbs.scoring.columns import SCHEMA
from eanbs.scoring.detector import Detector
from eanbs.sources.files.cells import kept_key
from eanbs.sources.reader import FOR_TRAINING, Reader
from eanbs.sources.roles.labels import label_meanings
from eanbs.sources.snapshot import Snapshot, take_snapshot
from eanbs.storage.files import claim_folder, remove, write_text
from eanbs.verdicts import expected_prevalence

log = logging.getLogger(__name__)

MAX_SLICES = 200
_COLUMN_OPTIONS = Place("--against, --by and --keep", ("keep",))
Difference = Literal["better", "worse", "within_noise", "too_few"]
_SENTENCES: dict[Difference, str] = {
    "better": "The first model ranks these posts significantly better than the other.",
    "worse": "The first model ranks these posts significantly worse than the other.",
    "within_noise": "The difference between the two models is not significant.",
    "too_few": "These posts are too few to tell the two models apart.",
}


class Evaluation(Metrics):
    """The first model's metrics, and its comparison with a second. `baselines.other` has the paired differences."""

    model: str
    difference: Difference | None = None
    other: "Evaluation | BaselineMetrics | None" = None


@dataclass(frozen=True)
class Analyses:
    """Optional analyses beyond the standard metrics."""

    budget: int | None = None
    against: str | None = None
    """A column with another model's scores, higher for fake."""
    by: str | None = None
    """A column by whose values the metrics are sliced."""

    def read_columns(self, posts: Snapshot) -> dict[str, pl.Series]:
        """Return the scores to compare with as `other`, and the values to slice by as `by`."""
        named = {role: name for role, name in (("other", self.against), ("by", self.by)) if name}
        columns = {
            role: pl.Series([row.cells.get(kept_key(name), "").strip() for row in posts], dtype=pl.String)
            for role, name in named.items()
        }
        if self.by and (count := columns["by"].n_unique()) > MAX_SLICES:
            raise EanbsError(f"--by takes a column of at most {MAX_SLICES} values, and {self.by!r} has {count:,}.")
        if self.against:
            columns["other"] = _as_scores(columns["other"].replace("", None), self.against)
        return columns


def _as_scores(cells: pl.Series, column: str) -> pl.Series:
    """Parse a column of scores, accepting the decimal commas and percentages that a spreadsheet may write."""
    commas = cells.filter(cells.str.contains(","))
    if len(commas) and commas.str.contains(r"^-?[1-9]\d{0,2},\d{3}$").all():
        raise EanbsError(f"The comma in {commas[0]!r} of {column!r} may mark thousands or decimals. Write it without.")
    numbers = cells.str.replace(",", ".").str.strip_suffix("%").str.strip_chars().cast(pl.Float64, strict=False)
    if len(bad := cells.filter(cells.is_not_null() & (numbers.is_null() | numbers.is_infinite()))):
        raise EanbsError(f"--against needs numbers, higher for fake, and {column!r} has {bad[0][:30]!r}.")
    if not numbers.fill_nan(None).count():
        raise EanbsError(f"--against needs scores, and the column {column!r} is empty.")
    return numbers.fill_nan(None) / 100 ** cells.str.ends_with("%").cast(int)


def evaluate_bundles(
    source: Source,
    detectors: Sequence[Detector],
    folder: Path,
    fake_share: float | None = None,
    keep: Sequence[str] = (),
    scheduler: str | None = None,
    analyses: Analyses | None = None,
) -> Evaluation:
    """Write report.html, metrics.json and each model's scores. `fake_share` defaults to the observed prevalence."""
    expected_prevalence(fake_share)  # Validate the share before any work.
    analyses = analyses or Analyses()
    if len(detectors) + bool(analyses.against) > 2:
        raise EanbsError("A model is compared with one other at a time. Name that with a second --model, or --against.")
    reader = Reader(source, Path(), FOR_TRAINING, [*keep, *filter(None, (analyses.against, analyses.by))])
    with options_as_settings(_COLUMN_OPTIONS), take_snapshot(reader) as snapshot:
        snapshot.survey.require_right_image_root()
        if all(label is None for label in label_meanings(snapshot.survey.labels, source).values()):
            raise EanbsError(f"No post in {source.path} has a label. To score such posts, use `eanbs score`.")
        snapshot.survey.warn(any(detector.manifest.reads_pictures for detector in detectors))
        columns = analyses.read_columns(snapshot)
        claim_folder(folder, "evaluation")
        for name in ("metrics.json", "report.html", "scores.parquet", "other_scores.parquet"):
            remove(folder / name)  # No report may outlive the scores that it describes.
        files = (folder / "scores.parquet", folder / "other_scores.parquet")
        with snapshot.images_unchanged():
            table = LabelledTable.read(snapshot, detectors[0].bundle)
            revision = detectors[0].manifest.copy_encoder.revision
            copies = [
                copies_of_training_posts(detector.bundle, table.posts, table.stills, revision, table.still)
                for detector in detectors
            ]
            known = [is_copy for is_copy in copies if is_copy is not None]
            table = replace(table, posts=table.posts.with_columns(seen=pl.any_horizontal(False, *known), **columns))
            detectors = [replace(each, fake_share=fake_share or observed_prevalence(table.posts)) for each in detectors]
            scores = [
                _score(snapshot, detector, file, scheduler) for detector, file in zip(detectors, files, strict=False)
            ]
        return _write_report(table, scores, detectors, reader.path, folder, len(known) == len(detectors), analyses)


def _write_report(
    table: LabelledTable,
    scores: Sequence[pl.DataFrame],
    detectors: Sequence[Detector],
    source: Path,
    folder: Path,
    knows_training_posts: bool,
    analyses: Analyses,
) -> Evaluation:
    posts = table.posts.with_columns(other=scores[1]["p_fake"]) if len(detectors) == 2 else table.posts
    rivals = {"other": posts["other"]} if "other" in posts.columns else {}
    # Two models are measured on the same posts: those that both can score.
    is_measured = pl.all_horizontal(each.is_not_null() for each in (scores[0]["p_fake"], *rivals.values()))
    posts = posts.with_columns(label=pl.when(is_measured).then("label"))
    if not posts["label"].count():
        raise EanbsError(f"No labelled post in {source} has anything that the model can score.")
    first = measure_bundle(detectors[0], posts, scores[0], rivals, analyses.budget)
    evaluation = _as_evaluation(first.metrics, detectors[0])
    about = {"Model": _name(detectors[0])}
    new_posts = first.posts.filter(~pl.col("seen"))
    other_name = f"The column {analyses.against}" if analyses.against else "The other model"
    if rivals:
        evaluation.other, evaluation.difference = evaluation.baselines["other"], _compare(evaluation, new_posts)
        about |= {"Other model": other_name, "Difference": _SENTENCES[evaluation.difference]}
    if len(detectors) == 2:
        second = measure_bundle(detectors[1], posts, scores[1], {}, analyses.budget)
        evaluation.other = _as_evaluation(second.metrics, detectors[1])
        about["Other model"] = _name(detectors[1])
    if analyses.by and evaluation.at_budget:
        evaluation.by = measure_slices(new_posts, "by", evaluation.at_budget.posts, MAX_SLICES)
    left_out = len(table.posts) - len(first.posts)
    about["Posts"] = source.name + (f", without {left_out:,} rows that have no label or no score" if left_out else "")

    manifest = detectors[0].manifest
    report = Report(
        detectors[0].model, new_posts, evaluation, about, manifest.encoders, manifest.policy, knows_training_posts
    )
    replace(report, other_name=other_name, by_column=analyses.by).write(folder / "report.html", table.image)
    write_text(folder / "metrics.json", evaluation.model_dump_json(indent=1))
    if copies := len(first.posts) - len(new_posts):
        log.warning("%s posts are copies of posts that a model was trained on, and are left out.", f"{copies:,}")
    if not knows_training_posts:
        log.warning("A bundle outside its workspace or release cannot tell if it was trained on these posts.")
    auc = "no AUC, since they lack a label" if evaluation.auc is None else f"an AUC of {evaluation.auc:.3f}"
    log.info("On %s posts the model has %s. %s", f"{evaluation.posts:,}", auc, about.get("Difference", ""))
    if top := evaluation.at_budget:
        log.info(
            "Its %s highest scores, from %.3f up, hold %s fakes.", f"{top.posts:,}", top.threshold, f"{top.fakes:,}"
        )
    log.info("Open %s", folder / "report.html")
    return evaluation


def _score(posts: Snapshot, detector: Detector, file: Path, scheduler: str | None) -> pl.DataFrame:
    score_snapshot(posts, detector.sharing("words").only_for(posts), file, scheduler, checks_fit=False)
    return read_parquet(file, columns=SCHEMA.names)


def _as_evaluation(metrics: Metrics, detector: Detector) -> Evaluation:
    # The report shows the estimates from training beside the results on these posts.
    if promised := detector.manifest.metrics:
        metrics.like_training = promised.like_training
        metrics.new_event = promised.new_event
        metrics.feed = promised.feed
    return Evaluation(**dict(metrics), model=detector.model)


def _compare(first: Evaluation, posts: pl.DataFrame) -> Difference:
    if groups_per_label(posts) < MIN_GROUPS_PER_LABEL:
        return "too_few"
    lead = first.baselines["other"].lead["auc"]
    return "better" if lead.low > 0 else "worse" if lead.high < 0 else "within_noise"


def _name(detector: Detector) -> str:
    return f"{detector.model} in {detector.bundle.parent.name}/{detector.bundle.name}"
