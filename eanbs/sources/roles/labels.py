"""Parse a source's labels and split names."""

import re
import unicodedata
from collections.abc import Iterable
from itertools import combinations

from eanbs.config import Source
from eanbs.errors import ColumnOption, EanbsError, Option
from eanbs.sources.roles.columns import plain

# 0/1 and true/false are omitted: public datasets disagree on which one means fake.
_WORDS = {"fake": 1, "rumour": 1, "rumor": 1, "real": 0, "nonrumour": 0, "nonrumor": 0}
_SPLITS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("val", "valid", "validate", "validation", "dev"), "val"),
    **dict.fromkeys(("test", "testing"), "test"),
}


def label_meanings(values: Iterable[str], source: Source) -> dict[str, int | None]:
    """Map each of a column's values to 1 for fake, 0 for real or None for a blank or one to skip."""
    named = {"fake": source.fake, "real": source.real, "skip": source.skip}
    fake, real, skip = keys = [set(map(_key, each)) for each in named.values()]
    for (one, own), (other, theirs) in combinations(zip(named, keys, strict=True), 2):
        if both := own & theirs:
            raise EanbsError(f"The label {min(both)!r} is given as both ", Option(one), " and ", Option(other), ".")
    known: dict[str, int | None] = {**_WORDS, **dict.fromkeys(fake, 1), **dict.fromkeys(real, 0)}
    known |= dict.fromkeys(["", *skip])
    values = set(values)
    if unknown := sorted({value.strip() for value in values if _key(value) not in known}):
        listed = ", ".join(repr(value[:30]) for value in unknown[:6]) + (", ..." if len(unknown) > 6 else "")
        raise EanbsError(
            f"Unknown label in {source.path}: {listed}. Say which are which with ",
            Option("fake", "VALUE"),
            " and ",
            Option("real", "VALUE"),
            ", or leave their rows out with ",
            Option("skip", "VALUE"),
            ".",
        )
    return {value: known[_key(value)] for value in values}


def require_both_labels(labels: Iterable[int | None], posts: str) -> None:
    present = set(labels)
    if absent := [name for label, name in ((1, "fake"), (0, "real")) if label not in present]:
        raise EanbsError(f"No {posts} is labelled {' or '.join(absent)}. Training needs both classes: add such posts.")


def split_name(value: str, table: str) -> str | None:
    if value.strip() and plain(value) not in _SPLITS:
        raise EanbsError(
            f"Unknown split {value[:30]!r} in {table}. Use train, val or test, or ignore it with ",
            ColumnOption("split"),
            ".",
        )
    return _SPLITS.get(plain(value))


def _key(value: str) -> str:
    value = unicodedata.normalize("NFKC", value).strip()
    if re.fullmatch(r"-?\d+([.,]\d+)?", value):
        return re.sub(r"[.,]0+$", "", value)
    return plain(value) or value
