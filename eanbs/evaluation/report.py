"""The HTML report on a model, and the bundle's model card, which is that report without any post."""

import io
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

from eanbs.curation.folds import groups_per_label
from eanbs.encoders.contents import Origin
from eanbs.evaluation.summary import MIN_GROUPS_PER_LABEL, measure_slices
from eanbs.metrics.classification import argsort_descending, reliability
from eanbs.metrics.records import ClassificationMetrics, Metrics
from eanbs.pages.render import data_url, thumbnail, write_page
from eanbs.post import Case
from eanbs.verdicts import DEFAULT_PREVALENCE, Policy

_ALARMING_SHARE = 0.25
"""Warn if surely more of the feed scores 0.5 or more. Measured: 10% for a model trained with its feed, 69% without."""
_COLOURS = ("#1d6996", "#8a94a1")


@dataclass(frozen=True)
class Report:
    model: str
    """The bundle's id, as its scores and its release have it."""
    posts: pl.DataFrame
    metrics: Metrics
    about: dict[str, str]
    """The lines at the top of the page, which name the model and the data."""
    encoders: dict[str, Origin]
    policy: Policy
    knows_training_posts: bool = True
    """Whether near-duplicates of the training posts could be identified and left out."""
    feed: pl.DataFrame | None = None
    """Scored, held-out posts of the feed."""
    protocol: str | None = None
    """The split protocol, if the posts are a workspace's test split."""
    parameters: dict[str, object] = field(default_factory=dict)
    hidden: dict[Case, ClassificationMetrics] = field(default_factory=dict)
    """The modality ablation: metrics on the posts that have both modalities, with one of them hidden."""
    mislabelled: int = 0
    other_name: str = "The other model"
    by_column: str | None = None
    """The column that `metrics.by` slices on. Without one, the page slices by event."""

    def write(self, path: Path, load_image: Callable[[str], Image.Image]) -> None:
        about = {"Model": self.model} | self.about | {"Measured": f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC"}
        top = [] if self.feed is None else _shown(self.feed.sort("p_fake", "key", descending=True), load_image)
        self._write(path, about=about, mistakes=most_confident_errors(self.posts, load_image), top_of_feed=top)

    def write_card(self, path: Path) -> None:
        """Write the model card: the page without posts. As part of the bundle, it has no bundle id and no time."""
        self._write(path, mistakes=None, top_of_feed=[])

    def _write(self, path: Path, **more: object) -> None:
        posts, budget = self.posts, self.metrics.at_budget.posts if self.metrics.at_budget else 0
        names = {"tfidf": "Character TF-IDF", "other": self.other_name}
        rivals = {column: name for column, name in names.items() if column in self.metrics.baselines}
        share = self.metrics.feed and self.metrics.feed.above_half_interval
        values = {
            **vars(self),
            "rivals": rivals,
            "fewest": MIN_GROUPS_PER_LABEL,
            "slices": self.metrics.by or measure_slices(posts, "event", budget, most=30),
            "plots": groups_per_label(posts) and (plot_fakes_found(posts, budget, rivals), plot_reliability(posts)),
            "feed_alarms": bool(share and share.low > _ALARMING_SHARE),
            "feed_is_quiet": bool(share and share.high <= _ALARMING_SHARE),
            "fake_share": posts["label"].mean(),
            "groups": posts["group"].n_unique(),
            "default_share": DEFAULT_PREVALENCE,
            "thresholds": self.policy.thresholds(self.metrics.verdicts.fake_share),
            "default_thresholds": self.policy.thresholds(),
            "no_fake": self.policy.why_no_fake(None) is not None,
        }
        write_page(path, Path(__file__).with_name("model.html"), values | more)


def most_confident_errors(
    posts: pl.DataFrame, load_image: Callable[[str], Image.Image]
) -> dict[str, list[dict[str, Any]]]:
    """Return the most confident false negatives and false positives, at most one of each from a group."""
    wrong = posts.with_columns(error=(pl.col("label") - pl.col("p_fake")).abs()).filter(pl.col("error") > 0.5)
    wrong = wrong.sort("error", "key", descending=True).unique(["group", "label"], keep="first", maintain_order=True)
    return {
        title: _shown(wrong.filter(label=label), load_image)
        for title, label in (("Fakes that it took for real", 1), ("Real posts that it took for fake", 0))
    }


def _shown(posts: pl.DataFrame, load_image: Callable[[str], Image.Image]) -> list[dict[str, Any]]:
    return [
        {**post, "picture": post["image"] and thumbnail(load_image(post["image"]))} for post in posts.head(6).to_dicts()
    ]


def plot_fakes_found(posts: pl.DataFrame, budget: int, rivals: Mapping[str, str]) -> str:
    """Plot cumulative gains: fakes found against posts read, by descending score. `rivals` names other columns."""
    labels = posts["label"].to_numpy()
    read = np.arange(min(len(posts), 4 * budget) + 1)
    figure, axes = _axes("Fakes found, reading from the highest score", "Posts read", "Fakes found")
    for (column, name), colour in zip({"p_fake": "This model", **rivals}.items(), _COLOURS, strict=False):
        found = np.append(0, labels[argsort_descending(posts[column].to_numpy())].cumsum())
        axes.plot(read, found[read], label=name, color=colour)
    axes.plot(read, read * labels.mean(), color="#b3401a", linestyle=":", label="Chance")
    axes.axvline(budget, color="#1c2430", linewidth=0.7, linestyle="--", label="The budget")
    axes.set(xlim=(0, read[-1]), ylim=(0, None))
    axes.locator_params(integer=True)
    axes.legend(frameon=False)
    return _png_url(figure)


def plot_reliability(posts: pl.DataFrame) -> str:
    points = reliability(posts["label"].to_numpy(), posts["p_fake"].to_numpy())
    figure, axes = _axes("Reliability (numbers are posts)", "Mean p_fake", "Share that is fake")
    axes.set(xlim=(-0.02, 1.02), ylim=(-0.02, 1.08))
    said, observed, _ = zip(*points, strict=True)
    axes.plot([0, 1], [0, 1], color=_COLOURS[1], linestyle=":")
    axes.plot(said, observed, "o-", color=_COLOURS[0])
    for x, y, count in points:
        axes.annotate(f"{count:,}", (x, y), xytext=(0, 7), textcoords="offset points", ha="center", fontsize=8)
    return _png_url(figure)


def _axes(title: str, x: str, y: str) -> tuple[Figure, Axes]:
    figure = Figure((4.8, 3.8), layout="constrained")
    axes = figure.add_subplot(title=title, xlabel=x, ylabel=y)
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def _png_url(figure: Figure) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=160)
    return data_url(buffer.getvalue(), "image/png")
