"""Run Great Expectations on data frames, and report the ids of failing rows."""

from collections.abc import Iterable

import great_expectations as gx
import polars as pl
from great_expectations.data_context.types.base import ProgressBarsConfig
from great_expectations.expectations.expectation import Expectation

Rule = tuple[str, pl.DataFrame, Expectation]
"""The message to report on failure, the rows to check, and the expectation."""


class ExpectationRunner:
    def __init__(self) -> None:
        self._context = gx.get_context(mode="ephemeral")
        self._context.variables.progress_bars = ProgressBarsConfig(globally=False)
        asset = self._context.data_sources.add_pandas("workspace").add_dataframe_asset("posts")
        self._definition = asset.add_batch_definition_whole_dataframe("all")

    def failures(self, rules: Iterable[Rule]) -> tuple[list[str], list[str]]:
        """Return the messages of the failed rules, and the ids of some offending rows."""
        problems, ids = [], []
        for problem, rows, expectation in rules:
            column = getattr(expectation, "column", None)
            table = rows.select(column) if column in rows.columns else rows
            batch = self._definition.get_batch({"dataframe": table.to_pandas()})
            result = batch.validate(expectation, result_format="SUMMARY")
            if not result.success:
                problems.append(problem)
                # An aggregate expectation reports no failing rows, so the first rows serve as examples.
                at = result.result.get("partial_unexpected_index_list") or list(range(min(5, len(rows))))
                ids += rows["id"].gather(at).fill_null("").to_list() if "id" in rows.columns else []
        return problems, list(dict.fromkeys(ids))
