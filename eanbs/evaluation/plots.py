"""The model report's plots."""

import io

import polars as pl
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from sklearn.metrics import precision_recall_curve

from eanbs.measures import reliability
from eanbs.pages.render import data_url

_COLOURS = ("#1d6996", "#8a94a1")


def plot_precision_recall(posts: pl.DataFrame) -> str:
    figure, axes = _axes("Precision and recall for fake", "Recall", "Precision")
    names = {"p_fake": "This model", "tfidf": "TF-IDF", "other": "The other model"}
    for column, colour in zip([each for each in names if each in posts.columns], _COLOURS, strict=False):
        precision, recall, _ = precision_recall_curve(posts["label"], posts[column])
        axes.plot(recall, precision, label=names[column], color=colour, drawstyle="steps-post")
    axes.axhline(posts["label"].to_numpy().mean(), color="#b3401a", linestyle=":", label="Chance")
    axes.legend(frameon=False, loc="lower left")
    return _png_url(figure)


def plot_reliability(posts: pl.DataFrame) -> str:
    points = reliability(posts["label"].to_numpy(), posts["p_fake"].to_numpy())
    figure, axes = _axes("Reliability (numbers are posts)", "Mean p_fake", "Share that is fake")
    said, observed, _ = zip(*points, strict=True)
    axes.plot([0, 1], [0, 1], color=_COLOURS[1], linestyle=":")
    axes.plot(said, observed, "o-", color=_COLOURS[0])
    for x, y, count in points:
        axes.annotate(f"{count:,}", (x, y), xytext=(0, 7), textcoords="offset points", ha="center", fontsize=8)
    return _png_url(figure)


def _axes(title: str, x: str, y: str) -> tuple[Figure, Axes]:
    figure = Figure((4.8, 3.8), layout="constrained")
    axes = figure.add_subplot(title=title, xlabel=x, ylabel=y, xlim=(-0.02, 1.02), ylim=(-0.02, 1.08))
    axes.spines[["top", "right"]].set_visible(False)
    return figure, axes


def _png_url(figure: Figure) -> str:
    buffer = io.BytesIO()
    figure.savefig(buffer, format="png", dpi=160)
    return data_url(buffer.getvalue(), "image/png")
