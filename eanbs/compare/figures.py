"""The paper's figures."""

import textwrap
import warnings
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl
from matplotlib import font_manager
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator
from numpy.typing import NDArray
from sklearn.manifold import TSNE

from eanbs.compare.runs import Run
from eanbs.compare.tables import COLUMNS, ResultsTable
from eanbs.curation.shards import Shards
from eanbs.pages.render import data_url
from eanbs.preprocessing.text.cleaning import clean

_BLUE, _RED, _GREY = "#1d6996", "#b3401a", "#8a94a1"
_FONTS = ("DejaVu Sans", "Noto Sans CJK SC", "Noto Sans CJK JP", "PingFang SC")


def save(figure: Figure, path: Path) -> str:
    """Save a figure as PDF and as PNG, and return the PNG as a URL."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        figure.savefig(path.with_suffix(".pdf"))
        figure.savefig(path.with_suffix(".png"), dpi=130)
    return data_url(path.with_suffix(".png").read_bytes(), "image/png")


def _grid(rows: int, columns: int, height: float, share_y: bool = False) -> tuple[Figure, list[Axes]]:
    figure = Figure((min(10, 5 * columns), height), layout="constrained")
    panels = list(figure.subplots(rows, columns, squeeze=False, sharey=share_y).flat)
    for axes in panels:
        axes.spines[["top", "right"]].set_visible(False)
    return figure, panels


def comparison(table: ResultsTable) -> Figure:
    figure, panels = _grid(1, 3, 1.2 + 0.27 * len(table.rows), share_y=True)
    for axes, metric in zip(panels, ("accuracy", "fake_f1", "auc"), strict=True):
        axes.axvline(table.rows[table.reference][metric].mean, color=_RED, linestyle=":", linewidth=1)
        for row, (model, cells) in enumerate(table.rows.items()):
            colour = _RED if model == table.reference else _GREY if cells[metric].within_noise else _BLUE
            axes.plot([cells[metric].low, cells[metric].high], [row, row], color=colour)
            axes.plot(cells[metric].mean, row, "o", color=colour)
        axes.set_xlabel(COLUMNS[metric])
    panels[0].set_yticks(range(len(table.rows)), [model.title for model in table.rows], parse_math=False)
    panels[0].invert_yaxis()
    figure.suptitle(
        f"Means and 95% intervals. Grey does not differ significantly from {table.reference.title}.", parse_math=False
    )
    return figure


def text_features(
    features: Mapping[str, NDArray[np.float32]], labels: NDArray[Any], events: NDArray[np.int64]
) -> Figure:
    figure, panels = _grid(2, 2, 8)
    for column, (title, values) in enumerate(features.items()):
        x, y = TSNE(perplexity=min(30, (len(values) - 1) / 3), init="random", random_state=0).fit_transform(values).T
        by_label, by_event = panels[column::2]
        for label, name, colour in ((0, "real", _BLUE), (1, "fake", _RED)):
            by_label.scatter(
                x[labels == label], y[labels == label], s=8, color=colour, label=name, alpha=0.7, linewidths=0
            )
        by_label.legend(markerscale=2)
        by_event.scatter(x, y, s=8, c=events % 10, cmap="tab10", vmin=0, vmax=9, alpha=0.8, linewidths=0)
        by_label.set(title=f"{title}, by label", xticks=[], yticks=[])
        by_event.set(title=f"{title}, by event", xticks=[], yticks=[])
    return figure


def learning_rates(results: pl.DataFrame) -> Figure:
    figure, (axes,) = _grid(1, 1, 3.6)
    for metric, name, colour in (
        ("accuracy", "Accuracy", _BLUE),
        ("macro_f1", "Macro-F1", _RED),
        ("auc", "AUC", _GREY),
    ):
        axes.plot(results["learning_rate"], results[f"val_{metric}"].cast(float), "o-", label=name, color=colour)
    axes.set(xscale="log", xlabel="Learning rate", ylabel="On the validation split")
    axes.legend(frameon=False)
    return figure


def optimisers(runs: Mapping[str, Run]) -> Figure:
    figure, panels = _grid(1, 2, 3.6)
    for axes, (value, title) in zip(
        panels, {"train_loss": "Training loss", "val_accuracy": "Validation accuracy"}.items(), strict=True
    ):
        for (name, run), colour in zip(runs.items(), (_BLUE, _RED), strict=False):
            _curve(axes, run, value, colour, name)
        axes.set(xlabel="Epoch", ylabel=title)
    panels[0].legend(frameon=False)
    return figure


def losses(runs: Mapping[str, Sequence[Run]]) -> Figure:
    """Plot a panel for each model, with a pair of lines for each seed."""
    columns = min(4, len(runs))
    rows = -(-len(runs) // columns)
    figure, panels = _grid(rows, columns, 0.8 + 2.1 * rows)
    for axes, (title, seeds) in zip(panels, runs.items(), strict=False):
        for run in seeds:
            _curve(axes, run, "train_loss", _BLUE, "Training")
            _curve(axes, run, "val_loss", _RED, "Validation")
        axes.set_title(title, fontsize=10, parse_math=False)
        axes.set_ylim(bottom=0)
    for axes in panels[len(runs) :]:
        axes.remove()
    figure.legend(handles=panels[0].lines[:2], loc="outside upper right", ncols=2, frameon=False)
    figure.supxlabel("Epoch")
    figure.supylabel("Cross-entropy of the label")
    return figure


def _curve(axes: Axes, run: Run, value: str, colour: str, label: str) -> None:
    axes.plot(
        *zip(*((each["epoch"], each[value]) for each in run.history), strict=True),
        ".-",
        color=colour,
        label=label,
        linewidth=1,
    )
    axes.xaxis.set_major_locator(MaxNLocator(6, integer=True))


def failures(mistakes: Mapping[str, Sequence[Mapping[str, Any]]], shards: Shards) -> Figure:
    figure, panels = _grid(2, 3, 8)
    fonts = [name for name in _FONTS if name in font_manager.get_font_names()]
    for axes in panels:
        axes.set(frame_on=False, xticks=[], yticks=[], xlim=(0, 1), ylim=(0, 1))
    for row, posts in enumerate(mistakes.values()):
        for axes, post in zip(panels[3 * row : 3 * row + 3], posts, strict=False):
            axes.set_title(f"Labelled {'fake' if post['label'] else 'real'}, p_fake {post['p_fake']:.2f}", fontsize=10)
            if post["image"]:
                (image := shards.image(post["image"])).thumbnail((480, 480))
                inset = axes.inset_axes((0, 0.4, 1, 0.6))
                inset.imshow(np.asarray(image))
                inset.axis("off")
            text = clean(post["text"])
            # A Chinese character takes three bytes, and twice the room of a letter.
            lines = textwrap.fill(text, 22 if len(text.encode()) > 2 * len(text) else 42, max_lines=7, placeholder="…")
            axes.text(0, 0.37 if post["image"] else 0.95, lines, fontsize=9, va="top", family=fonts, parse_math=False)
    return figure
