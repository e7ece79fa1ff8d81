"""The gate before training: Great Expectations suites on the posts and their split."""

import json
from collections.abc import Iterator
from dataclasses import asdict

import great_expectations.expectations as expect
import polars as pl

from eanbs.config import SHARES, Params
from eanbs.curation.expectations import ExpectationRunner, Rule
from eanbs.curation.parquet import read_parquet
from eanbs.curation.report import Check, write_data_report
from eanbs.curation.split import TOLERANCE, UNITS
from eanbs.errors import EanbsError
from eanbs.workspace import CHECKS, Summary, Workspace

_FEW_GROUPS = 10
"""With fewer groups of a label, the 10% validation split gets less than one."""


def run(workspace: Workspace, params: Params) -> Summary:
    splits = read_parquet(workspace.splits)
    details = read_parquet(workspace.grouped, columns=["key", "reason", "image", "created_at"])
    checks = check_posts(splits, details.filter(pl.col("reason").is_null()), params.split.protocol)
    workspace.validation.write_text(json.dumps([asdict(check) for check in checks], indent=1), encoding="utf-8")
    if checks[0].passed:
        write_data_report(workspace, params.split.protocol, checks)
    if failed := [check for check in checks if not check.passed]:
        if checks[0].passed:
            _require_enough_of_each_label(splits)
        causes = "; ".join(
            f"{', '.join(check.problems)}" + (f" (ids: {', '.join(check.ids[:5])})" if check.ids else "")
            for check in failed
        )
        raise EanbsError(f"Validation failed: {causes}.\nMend the data or the split. See {workspace.validation}.")
    return {"posts": len(splits), "checks": sum(check.expectations > 0 for check in checks)}


def _require_enough_of_each_label(splits: pl.DataFrame) -> None:
    for label, name in ((1, "fakes"), (0, "real posts")):
        own = splits.filter(label=label)
        if own["split"].n_unique() < len(SHARES) and own["group"].n_unique() < _FEW_GROUPS:
            raise EanbsError(
                f"Validation failed: the {name} are too few. There are {len(own)} among {len(splits):,} posts, and "
                "training, validation and test each need some that are no copies of the others. Label more of them."
            )


def check_posts(splits: pl.DataFrame, details: pl.DataFrame, protocol: str) -> list[Check]:
    """Run each of `CHECKS`. If the schema is broken, the others cannot run."""
    expectations = ExpectationRunner()

    def check(name: str, rules: Iterator[Rule]) -> Check:
        listed = list(rules)
        return Check(name, CHECKS[name], len(listed), *expectations.failures(listed))

    if not (schema := check("schema", _schema(splits, details))).passed:
        return [schema]
    posts = splits.join(details.select("key", "created_at").unique("key"), on="key", maintain_order="left")
    unique = expect.ExpectColumnValuesToBeUnique(column="key")
    return [
        schema,
        check("unique_keys", iter([("posts share a key", posts, unique)])),
        check("both_labels", _both_labels(posts)),
        check("shares", _shares(posts, UNITS.get(protocol))),
        check("sides_apart", _sides_apart(posts, UNITS.get(protocol))),
    ]


def _schema(splits: pl.DataFrame, details: pl.DataFrame) -> Iterator[Rule]:
    # Empty tables and empty columns pass most expectations, so both are ruled out first.
    required = ["id", "label", "group", "split", "key", "seen"]
    columns = expect.ExpectTableColumnsToMatchSet(column_set=[*required, "event"], exact_match=False)
    yield "a column is missing", splits.clear(), columns
    if not set(required) <= set(splits.columns):
        return
    yield "there are no posts", splits.select("id"), expect.ExpectTableRowCountToBeBetween(min_value=1)
    for column in required:
        yield f"`{column}` is blank", splits, expect.ExpectColumnValuesToNotBeNull(column=column)
    yield "a label is not 0 or 1", splits, expect.ExpectColumnValuesToBeInSet(column="label", value_set=[0, 1])
    yield "a split is unknown", splits, expect.ExpectColumnValuesToBeInSet(column="split", value_set=list(SHARES))
    known = splits.with_columns(known=pl.col("key").is_in(details["key"].implode()))
    yield (
        "a post is not among the kept rows",
        known,
        expect.ExpectColumnValuesToBeInSet(column="known", value_set=[True]),
    )


def _both_labels(posts: pl.DataFrame) -> Iterator[Rule]:
    for name in SHARES:
        side = posts.filter(split=name)
        both = expect.ExpectColumnDistinctValuesToEqualSet(column="label", value_set=[0, 1])
        yield f"the {name} split {'has only one label' if len(side) else 'is empty'}", side, both


def _shares(posts: pl.DataFrame, unit: str | None) -> Iterator[Rule]:
    if unit is None:
        return
    # Units are indivisible, so each of the two split boundaries may be off by a whole unit.
    slack = TOLERANCE + int(posts[unit].value_counts()["count"].top_k(2).sum()) / len(posts)
    for name, share in SHARES.items():
        marked = posts.with_columns(inside=(pl.col("split") == name).cast(pl.Int8)).sort("inside", descending=True)
        within = expect.ExpectColumnMeanToBeBetween(column="inside", min_value=share - slack, max_value=share + slack)
        yield f"the {name} split is far from {share:.0%} of the posts", marked, within


def _sides_apart(posts: pl.DataFrame, unit: str | None) -> Iterator[Rule]:
    if unit is not None:
        sides = posts.with_columns(sides=pl.col("split").n_unique().over(unit))
        yield (
            f"one `{unit}` lies in two splits",
            sides,
            expect.ExpectColumnValuesToBeInSet(column="sides", value_set=[1]),
        )
