"""The page about a trained model, and the bundle's model card, which is that page without any post."""

import io
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.metrics import precision_recall_curve

from eanbs.curation.shards import Shards
from eanbs.encoders.origin import Origin
from eanbs.evaluation.measures import reliability
from eanbs.evaluation.summary import measure_posts
from eanbs.metrics import Measures, Metrics
from eanbs.pages.render import data_url, thumbnail, write_page
from eanbs.post import Case
from eanbs.verdicts import Thresholds
from eanbs.workspace import Workspace

_COLOURS = ("#1d6996", "#8a94a1")


@dataclass(frozen=True)
class ModelFacts:
    """What the page says beside the metrics."""

    encoders: dict[str, Origin]
    protocol: str
    learnt: int
    """The number of posts that the model and its baselines learnt from."""
    thresholds: dict[Case, Thresholds]
    hidden: dict[Case, Measures]
    """How the model does on whole posts when it is shown only one modality of them."""


def write_model_reports(workspace: Workspace, posts: pl.DataFrame, metrics: Metrics, facts: ModelFacts) -> None:
    events = posts["event"].drop_nulls().value_counts().sort("count", "event", descending=True).head(30)["event"]
    values = {
        **vars(facts),
        "metrics": metrics,
        "events": [(name, measure_posts(posts.filter(event=name))) for name in events],
        "plots": {"precision_recall": _plot_precision_recall(posts), "reliability": _plot_reliability(posts)},
        "fake_share": posts["label"].mean(),
        "groups": posts["group"].n_unique(),
    }
    template = Path(__file__).with_name("model.html")
    write_page(workspace.model_card, template, {**values, "mistakes": None})
    write_page(workspace.report, template, {**values, "mistakes": surest_mistakes(posts, Shards(workspace.images))})


def surest_mistakes(posts: pl.DataFrame, shards: Shards) -> dict[str, list[dict[str, Any]]]:
    """Choose the surest wrong answers of each kind, at most one from a group."""
    wrong = posts.with_columns(error=(pl.col("label") - pl.col("p_fake")).abs()).filter(pl.col("error") > 0.5)
    wrong = wrong.sort("error", "key", descending=True).unique(["group", "label"], keep="first", maintain_order=True)
    return {
        title: [
            {**post, "picture": post["image"] and thumbnail(shards.image(post["image"]))}
            for post in wrong.filter(label=label).head(6).to_dicts()
        ]
        for title, label in (("Fakes that it took for real", 1), ("Real posts that it took for fake", 0))
    }


def _plot_precision_recall(posts: pl.DataFrame) -> str:
    figure, axes = _axes("Precision and recall for fake", "Recall", "Precision")
    for column, name, colour in zip(("p_fake", "tfidf"), ("This model", "TF-IDF"), _COLOURS, strict=True):
        precision, recall, _ = precision_recall_curve(posts["label"], posts[column])
        axes.plot(recall, precision, label=name, color=colour, drawstyle="steps-post")
    axes.axhline(posts["label"].to_numpy().mean(), color="#b3401a", linestyle=":", label="Chance")
    axes.legend(frameon=False, loc="lower left")
    return png_url(figure)


def _plot_reliability(posts: pl.DataFrame) -> str:
    points = reliability(posts["label"].to_numpy(), posts["p_fake"].to_numpy())
    figure, axes = _axes("Reliability (numbers are posts)", "Mean p_fake", "Share that is fake")
    said, observed, _ = zip(*points, strict=True)
    axes.plot([0, 1], [0, 1], color=_COLOURS[1], linestyle=":")
    axes.plot(said, observed, "o-", color=_COLOURS[0])
    for x, y, count in points:
        axes.annotate(f"{count:,}", (x, y), xytext=(0, 7), textcoords="offset points", ha="center", fontsize=8)
    return png_url(figure)


def _axes(title: str, x: str, y: str) -> tuple[Figure, Axes]:
    figure = Figure((4.8, 3.8), layout="constrained")
    axes = figure.add_subplot(title=title, xlabel=x, ylabel=y, xlim=(-0.02, 1.02), ylim=(-0.02, 1.08))
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def png_url(figure: Figure) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=160)
    return data_url(buffer.getvalue(), "image/png")
