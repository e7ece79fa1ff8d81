"""The model report's plots."""

import io
from collections.abc import Mapping

import numpy as np
import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from eanbs.metrics.classification import highest_first, reliability
from eanbs.pages.render import data_url

_COLOURS = ("#1d6996", "#8a94a1")


def plot_fakes_found(posts: pl.DataFrame, budget: int, rivals: Mapping[str, str]) -> str:
    """Plot cumulative gains: fakes found against posts read, by descending score. `rivals` names other columns."""
    labels = posts["label"].to_numpy()
    read = np.arange(min(len(posts), 4 * budget) + 1)
    figure, axes = _axes("Fakes found, reading from the highest score", "Posts read", "Fakes found")
    for (column, name), colour in zip({"p_fake": "This model", **rivals}.items(), _COLOURS, strict=False):
        found = np.append(0, labels[highest_first(posts[column].to_numpy())].cumsum())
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
