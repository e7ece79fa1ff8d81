"""The page about a trained model, and the bundle's model card, which is that page without any post."""

import io
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import NDArray

from eanbs.data.shards import Shards
from eanbs.reports.pages import data_url, thumbnail, write_page
from eanbs.workspace import Workspace

_COLOURS = ("#1d6996", "#8a94a1")


@dataclass(frozen=True)
class Curves:
    precision_recall: dict[str, tuple[NDArray[Any], NDArray[Any]]]
    reliability: list[tuple[float, float, int]]


def write_model_reports(
    workspace: Workspace, posts: pl.DataFrame, curves: Curves, values: Mapping[str, object]
) -> None:
    share = float(posts["label"].to_numpy().mean())
    plots = {"precision_recall": _precision_recall(curves, share), "reliability": _reliability(curves)}
    values = {**values, "plots": plots, "fake_share": share, "groups": posts["group"].n_unique()}
    write_page(workspace.model_card, "model.html", {**values, "mistakes": None})
    write_page(workspace.report, "model.html", {**values, "mistakes": surest_mistakes(posts, Shards(workspace.images))})


def surest_mistakes(posts: pl.DataFrame, shards: Shards) -> dict[str, list[dict[str, Any]]]:
    """The surest wrong answers of each kind, one for a group."""
    wrong = posts.with_columns(error=(pl.col("label") - pl.col("p_fake")).abs()).filter(pl.col("error") > 0.5)
    wrong = wrong.sort("error", "key", descending=True).unique(["group", "label"], keep="first", maintain_order=True)
    return {
        title: [
            {**post, "picture": post["image"] and thumbnail(shards.image(post["image"]))}
            for post in wrong.filter(label=label).head(6).to_dicts()
        ]
        for title, label in (("Fakes that it took for real", 1), ("Real posts that it took for fake", 0))
    }


def _precision_recall(curves: Curves, share: float) -> str:
    figure, axes = _axes("Precision and recall for fake", "Recall", "Precision")
    for (name, (precision, recall)), colour in zip(curves.precision_recall.items(), _COLOURS, strict=True):
        axes.plot(recall, precision, label=name, color=colour, drawstyle="steps-post")
    axes.axhline(share, color="#b3401a", linestyle=":", label="Chance")
    axes.legend(frameon=False, loc="lower left")
    return png_url(figure)


def _reliability(curves: Curves) -> str:
    figure, axes = _axes("Reliability (numbers are posts)", "Mean p_fake", "Share that is fake")
    said, seen, _ = zip(*curves.reliability, strict=True)
    axes.plot([0, 1], [0, 1], color=_COLOURS[1], linestyle=":")
    axes.plot(said, seen, "o-", color=_COLOURS[0])
    for x, y, count in curves.reliability:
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
