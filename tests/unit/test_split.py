import random
from datetime import datetime, timedelta

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from eanbs.config import SHARES, Split
from eanbs.curation.groups import group_limit, group_posts
from eanbs.curation.split import assign
from tests.helpers import build, picture, text_posts, write_table


def posts(count, seed=0):
    rng = random.Random(seed)
    groups = [int(rng.paretovariate(0.4)) % 5000 if rng.random() < 0.08 else 5000 + n for n in range(count)]
    return pl.DataFrame(
        {
            "row": range(count),
            "group": [str(group) for group in groups],
            "label": [int(group % 3 == 0) for group in groups],
            "event": [f"e{n % 11}" for n in range(count)],
            "created_at": [datetime(2020, 1, 1) + timedelta(hours=n // 3) for n in range(count)],
            "split": pl.Series([None] * count, dtype=pl.String),
        }
    )


@pytest.mark.parametrize("seed", range(5))
def test_shares_hold_for_each_label(seed):
    drawn = assign(posts(2000), Split(seed=seed))
    for label in (0, 1):
        sides = drawn.filter(label=label)["split"]
        assert {name: (sides == name).mean() for name in SHARES} == pytest.approx(SHARES, abs=0.01)


def test_new_rows_move_few_old_ones_and_a_new_seed_moves_many():
    before = assign(posts(2000), Split())["split"]
    assert (assign(posts(2200), Split())["split"].head(2000) != before).mean() < 0.03
    assert (assign(posts(2000), Split(seed=1))["split"] != before).mean() > 0.3


def test_events_are_held_out_whole():
    drawn = assign(posts(900), Split(protocol="event"))
    assert drawn.select("event", "split").unique()["split"].value_counts().sort("split").rows() == [
        ("test", 2),
        ("train", 8),
        ("val", 1),
    ]


def test_three_events_of_any_size_fill_three_sides():
    uneven = posts(900).with_columns(event=pl.Series(["a"] * 840 + ["b"] * 30 + ["c"] * 30))
    assert assign(uneven, Split(protocol="event"))["split"].n_unique() == 3


def test_time_trains_on_the_past():
    drawn = assign(posts(1000), Split(protocol="time"))
    train, val, test = (drawn.filter(split=name)["created_at"] for name in SHARES)
    assert train.max() < val.min() <= val.max() < test.min()
    assert len(test) == pytest.approx(200, abs=3)


def test_a_chain_of_links_stops_at_the_limit_and_parts_no_picture():
    texts = [row["text"] for row in text_posts(200)]
    # Each picture shares a text with the next.
    chain = pl.DataFrame(
        {
            "row": range(398),
            "key": [f"{n:03}" for n in range(398)],
            "picture": [str(n // 2) for n in range(398)],
            "text": [texts[(n + 1) // 2] for n in range(398)],
        }
    )
    groups, skipped = group_posts(chain.with_columns(words=pl.lit("")))
    assert skipped > 0
    assert groups["group"].value_counts()["count"].max() <= group_limit(398)
    assert groups["group"].gather_every(2).equals(groups["group"].gather_every(2, offset=1))


TEXTS = ["", "short", *(row["text"] for row in text_posts(4, seed=9))]
ROWS = st.fixed_dictionaries(
    {
        "text": st.tuples(st.sampled_from(["", "RT @a: "]), st.sampled_from(TEXTS)).map("".join),
        "image": st.sampled_from(["", "img/0.png", "img/1.png", "img/2.png"]),
        "label": st.sampled_from(["fake", "real", ""]),
    }
)


@settings(max_examples=20, derandomize=True, deadline=None, database=None)
@given(extra=st.lists(ROWS, min_size=3, max_size=25), order=st.integers(0, 99))
def test_any_rows_in_any_order_give_one_ledger_and_one_split(tmp_path_factory, networks, extra, order):
    folder = tmp_path_factory.mktemp("property")
    (folder / "img").mkdir()
    for n in range(3):
        picture(n).save(folder / f"img/{n}.png")
    rows = text_posts(30) + [{"id": f"x{n}", **row} for n, row in enumerate(extra)]
    results = []
    for name, table in (("a", rows), ("b", random.Random(order).sample(rows, len(rows)))):
        parameters = networks | {"dedupe.max_per_image": 3}
        workspace = build(folder / name, write_table(folder / f"{name}.csv", table), parameters, until="split")
        ledger, splits = pl.read_parquet(workspace.ledger), pl.read_parquet(workspace.splits)
        assert ledger["id"].to_list() == [row["id"] for row in table]
        assert ledger["kept"].equals(ledger["reason"].is_null())
        assert splits["id"].equals(ledger.filter("kept")["id"])
        assert splits.group_by("group").agg(pl.col("split").n_unique())["split"].max() == 1
        results.append((ledger.sort("id").rows(), splits.sort("id").rows()))
    assert results[0] == results[1]
