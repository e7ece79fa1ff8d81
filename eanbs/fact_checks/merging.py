"""Decide which fact-check is a new one, and which is a newer version of one that an index has."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher

from eanbs.fact_checks.fact_check import FactCheck
from eanbs.hashing import digest
from eanbs.sources.dates import parse_dates

_TRACKING = re.compile(r"#.*|(?<=[?&])(utm_\w+|fbclid)=[^&#]*&?")
_MAX_RIVALS = 50
"""Of the fact-checks at one link, this many are compared with a new one for a rewording."""


@dataclass(frozen=True, slots=True)
class Sourced:
    source: str
    """It names the file that the fact-check came from, within which its own id holds."""
    check: FactCheck


class Shelf:
    """Holds fact-checks by their ids, which are unique here."""

    def __init__(self, held: Mapping[str, Sourced]) -> None:
        self.by_id = dict(held)
        self._at_link: dict[str, list[str]] = defaultdict(list)
        for id, each in held.items():
            self._at_link[_place(each.check.url)].append(id)

    def add(self, source: str, checks: Sequence[FactCheck]) -> None:
        """Add the fact-checks of one file."""
        at_link, added = Counter(_place(check.url) for check in checks), set[str]()
        for check in checks:
            id = self._same_row(source, check, added) or self._at_same_link(
                check, at_link[_place(check.url)] == 1, added
            )
            if id and _is_older(check, self.by_id[id].check):
                continue
            id = id or next(id for id in _ids_of(check, source) if id not in self.by_id)
            if id not in self.by_id or self.by_id[id].check.url != check.url:
                self._at_link[_place(check.url)].append(id)
            self.by_id[id] = Sourced(source, replace(check, id=id))
            added.add(id)

    def _same_row(self, source: str, new: FactCheck, added: set[str]) -> str | None:
        """Find the very same fact-check, or an earlier version of a table's row. Format 1 noted no files."""
        for id in filter(self.by_id.__contains__, _ids_of(new, source)):
            old = self.by_id[id]
            if old.check == replace(new, id=id):
                return id
            is_its_row = old.source in (source, "") and id not in added and old.check.publisher in (new.publisher, "")
            if is_its_row and _likeness(old.check, new) >= (0.7 if new.id else 1):
                return id
        return None

    def _at_same_link(self, new: FactCheck, is_alone_there: bool, added: set[str]) -> str | None:
        """Find an earlier version of a review. An article may check several claims, on one day and in one file."""
        rivals = self._at_link[place][-_MAX_RIVALS:] if (place := _place(new.url)) else []
        for id in sorted(rivals, key=lambda id: self.by_id[id].check.claim != new.claim):
            old = self.by_id[id].check
            is_another_day, is_its_successor = old.date[:10] != new.date[:10], is_alone_there and id not in added
            if old.claim == new.claim and (not new.id or is_another_day or id not in added):
                return id
            # Rows with ids of their own may share the link of a whole section.
            is_rewritten = (
                is_another_day and not new.id and len(rivals) == 1 and (is_its_successor or old.rating != new.rating)
            )
            if is_rewritten or ((is_another_day or is_its_successor) and _likeness(old, new) >= 0.93):
                return id
        return None


def _ids_of(check: FactCheck, source: str) -> Iterator[str]:
    """Name a fact-check by its own id or its link. If that is taken, its claim and then all else set it apart."""
    own = digest(check.claim.encode())[:8]
    yield (first := check.id or check.url or own)
    for more in ("", (check.publisher, check.url, source), check):
        yield f"{first}#{digest(ascii((own, more)).encode())[:8] if more else own}"


def _place(url: str) -> str:
    """Write a link without what differs between two spellings of it. That of a whole site leads to no review."""
    host, _, path = _TRACKING.sub("", url).partition("://")[2].partition("/")
    return f"{host.lower().removeprefix('www.')}/{path}" if (path := path.rstrip("/?")) else ""


def _likeness(one: FactCheck, other: FactCheck) -> float:
    return SequenceMatcher(None, one.claim[:500], other.claim[:500], autojunk=False).ratio()


def _is_older(one: FactCheck, other: FactCheck) -> bool:
    (first, second), _ = parse_dates([one.date, other.date]) if one.date != other.date else ((None, None), None)
    return bool(first and second and first < second)
