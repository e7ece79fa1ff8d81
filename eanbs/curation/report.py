"""Write the data report: which rows were dropped and why, and whether the split can be trusted."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import polars as pl

from eanbs.config import SHARES
from eanbs.curation.parquet import read_parquet
from eanbs.curation.shards import Shards
from eanbs.pages.render import thumbnail, write_page
from eanbs.post import UnusableImage
from eanbs.workspace import Workspace


@dataclass
class Check:
    name: str
    description: str
    expectations: int
    """The number of expectations that ran. It is 0 where the check does not apply to the protocol."""
    problems: list[str]
    ids: list[str]
    passed: bool = field(init=False)

    def __post_init__(self) -> None:
        self.passed = not self.problems


def write_data_report(workspace: Workspace, protocol: str, checks: list[Check]) -> None:
    summaries = {
        stage: json.loads(workspace.summary(stage).read_bytes()) for stage in ("ingest", "quality", "dedupe", "split")
    }
    columns = ["id", "key", "text", "label", "event", "named_images", "image", "image_problem", "picture", "group"]
    rows = read_parquet(workspace.grouped, columns=columns).hstack(read_parquet(workspace.ledger, columns=["reason"]))
    splits = read_parquet(workspace.splits, columns=["key", "split"])
    posts = rows.filter(pl.col("reason").is_null()).join(splits, on="key", maintain_order="left")
    examples_of = _Examples(Shards(workspace.images, workspace.frames))
    groups = posts.group_by("group").agg(pl.len(), labels=pl.col("label").n_unique())
    groups = groups.filter(pl.col("len") > 1).sort("len", "group", descending=True)
    reused = rows.drop_nulls("picture").group_by("picture").agg(pl.len(), pl.mean("label"), pl.min("id"))
    reused = reused.filter(pl.col("len") > 1).sort("len", "picture", descending=True).head(12)
    values = {
        **summaries,
        "protocol": protocol,
        "kept": len(posts),
        "has_images": posts["image"].count() > 0,
        "checks": checks,
        "funnel": [("reading", len(rows)), *((stage, summary["kept"]) for stage, summary in summaries.items())],
        "drops": examples_of.kinds(rows, "reason"),
        "faults": examples_of.kinds(rows, "image_problem"),
        "shortcuts": shortcuts(posts.sort("key")),
        "by_split": sorted(_balance(posts, "split"), key=lambda row: list(SHARES).index(row["name"])),
        "by_event": _balance(posts, "event") if posts["event"].count() else [],
        "reused": [
            {"picture": examples_of.picture(picture), "rows": count, "fake": fake, "id": first}
            for picture, count, fake, first in reused.iter_rows()
        ],
        "feed": examples_of.feed(read_parquet(workspace.feed)),
        "largest": [examples_of.group(posts.filter(group=name)) for name in groups["group"].head(10)],
        "conflicting": [
            examples_of.group(posts.filter(group=name)) for name in groups.filter(labels=2)["group"].head(5)
        ],
    }
    write_page(workspace.data_report, Path(__file__).with_name("data.html"), values)


def shortcuts(posts: pl.DataFrame) -> list[tuple[Any, ...]]:
    """Return the accuracy of majority-vote baselines on shortcut features, on this split and on random folds."""
    clues = {"nothing (the majority class)": pl.lit(0)}
    if posts["image"].count():
        clues |= {"the picture": pl.col("picture"), "whether there is an image": pl.col("image").is_null()}
    if posts["event"].count():
        clues["the event"] = pl.col("event")
    vote = 2 * pl.col("label").cast(pl.Int64) - 1
    training_vote = vote * (pl.col("split") == "train")
    # Stratified 5-fold cross-validation. Leave-one-out would always predict wrongly for a balanced feature value.
    posts = posts.with_columns(fifth=pl.int_range(pl.len()).over("label") % 5)

    def is_right(votes: pl.Expr, majority: pl.Expr) -> pl.Expr:
        return (pl.when(pl.col("clue").is_not_null() & (votes != 0)).then(votes).otherwise(majority) > 0) == (vote > 0)

    here = is_right(training_vote.sum().over("clue"), training_vote.sum()).filter(pl.col("split") == "test").mean()
    other_fifths = vote.sum().over("clue") - vote.sum().over("clue", "fifth")
    at_random = is_right(other_fifths, vote.sum() - vote.sum().over("fifth")).mean()
    return [
        (name, *posts.with_columns(clue=clue).select(here=here, at_random=at_random).row(0))
        for name, clue in clues.items()
    ]


def _balance(posts: pl.DataFrame, column: str) -> list[dict[str, Any]]:
    sides = {name: (pl.col("side") == name).sum() for name in SHARES}
    groups = posts.select("label", "image", name=column, side="split").group_by("name")
    table = groups.agg(posts=pl.len(), fake=pl.mean("label"), imaged=pl.col("image").is_not_null().mean(), **sides)
    return table.sort("posts", "name", descending=True).head(30).to_dicts()


class _Examples:
    def __init__(self, shards: Shards) -> None:
        self._shards = shards

    def picture(self, key: str | None) -> str | None:
        try:
            return thumbnail(self._shards.image(key)) if key and key in self._shards else None
        except UnusableImage:
            return None

    def kinds(self, rows: pl.DataFrame, column: str) -> list[dict[str, Any]]:
        """List each value of a column of reasons, with its count and a few examples."""
        kinds = []
        for name, count in sorted(rows[column].drop_nulls().value_counts().iter_rows()):
            examples = rows.filter(pl.col(column) == name).bottom_k(3, by=["key", "id"]).sort("key", "id").to_dicts()
            for each in examples:
                first_named = each["named_images"][0]["key"] if each["named_images"] else None
                each["picture"] = self.picture(each["image"] or first_named)
            kinds.append({"name": name, "rows": count, "examples": examples})
        return kinds

    def feed(self, posts: pl.DataFrame) -> dict[str, Any]:
        """Describe the kept posts of the feed's sample, with a few examples."""
        examples = posts.sort("key").head(5).select("id", "text", "image").to_dicts()
        return {
            "held_back": len(posts.filter(split="test")),
            "imaged": posts["image"].count(),
            "examples": [example | {"label": None, "picture": self.picture(example["image"])} for example in examples],
        }

    def group(self, posts: pl.DataFrame) -> dict[str, Any]:
        files = posts.select("picture", "image").drop_nulls().unique().sort("picture", "image")
        # One file per image cluster first, then its near-duplicates.
        shown = (
            files.sort(pl.int_range(pl.len()).over("picture"), maintain_order=True).head(14).sort("picture", "image")
        )
        examples = posts.sort("key").sort(pl.int_range(pl.len()).over("label"), maintain_order=True).head(3)
        return {
            "posts": len(posts),
            "fake": posts["label"].sum(),
            "splits": posts["split"].unique().sort().to_list(),
            "pictures": files["picture"].n_unique(),
            "files": len(files),
            "sheet": [self.picture(key) for key in shown["image"]],
            "examples": examples.select("text", "label").to_dicts(),
        }
