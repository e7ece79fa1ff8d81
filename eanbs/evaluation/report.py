"""The page about a model, and the bundle's model card, which is that page without any post."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import polars as pl
from PIL import Image

from eanbs.curation.folds import fewest_groups
from eanbs.encoders.contents import Origin
from eanbs.evaluation.plots import plot_precision_recall, plot_reliability
from eanbs.evaluation.summary import measure_posts
from eanbs.metrics import Measures, Metrics
from eanbs.pages.render import thumbnail, write_page
from eanbs.post import Case
from eanbs.verdicts import DEFAULT_SHARE, Policy


@dataclass(frozen=True)
class Report:
    posts: pl.DataFrame
    metrics: Metrics
    about: dict[str, str]
    """The lines at the top of the page, which name the model and the data."""
    encoders: dict[str, Origin]
    policy: Policy
    knows_learnt: bool = True
    """The posts that copy what the model learnt from are known, and left out."""
    feed: pl.DataFrame | None = None
    """These are scored posts of the feed, which the model has not learnt from."""
    protocol: str | None = None
    """This says how the posts were split off, if they are a workspace's test split."""
    parameters: dict[str, object] = field(default_factory=dict)
    hidden: dict[Case, Measures] = field(default_factory=dict)
    """These say how the model does on whole posts when it is shown only one modality of them."""
    mislabelled: int = 0

    def write(self, path: Path, load_image: Callable[[str], Image.Image]) -> None:
        about = self.about | {"Measured": f"{datetime.now(UTC):%Y-%m-%d %H:%M} UTC"}
        top = [] if self.feed is None else _shown(self.feed.sort("p_fake", "key", descending=True), load_image)
        self._write(path, about=about, mistakes=surest_mistakes(self.posts, load_image), top_of_feed=top)

    def write_card(self, path: Path) -> None:
        """Write the page without posts. It has no time either, which would give the same model a new id."""
        self._write(path, mistakes=None, top_of_feed=[])

    def _write(self, path: Path, **more: object) -> None:
        posts = self.posts
        events = posts["event"].drop_nulls().value_counts().sort("count", "event", descending=True).head(30)["event"]
        values = {
            **vars(self),
            "events": [(name, measure_posts(posts.filter(event=name))) for name in events],
            "plots": fewest_groups(posts) and (plot_precision_recall(posts), plot_reliability(posts)),
            "fake_share": posts["label"].mean(),
            "groups": posts["group"].n_unique(),
            "default_share": DEFAULT_SHARE,
            "thresholds": self.policy.thresholds(self.metrics.verdicts.fake_share),
            "default_thresholds": self.policy.thresholds(),
            "no_fake": self.policy.why_no_fake(None) is not None,
        }
        write_page(path, Path(__file__).with_name("model.html"), values | more)


def surest_mistakes(posts: pl.DataFrame, load_image: Callable[[str], Image.Image]) -> dict[str, list[dict[str, Any]]]:
    """Choose the surest wrong answers of each kind, at most one from a group."""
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
