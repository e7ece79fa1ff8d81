"""Deduplicate fact-checks: tell a new one from a newer version of one that is already indexed."""

import os
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from pathlib import Path

from eanbs.fact_checks.fact_check import WITHDRAWN, FactCheck, finding_at
from eanbs.sources.roles.dates import parse_dates
from eanbs.storage.hashing import digest

_TRACKING = re.compile(r"#.*|(?<=[?&])(utm_\w+|fbclid)=[^&#]*&?")
_MAX_RIVALS = 50
"""The most fact-checks at one link that are compared with a new one, to detect a rewording."""


def name_source(file: Path, index: Path) -> str:
    """Identify a file by hashes of its absolute path, its path from the index and its name. Some survive a move."""
    spellings = (str(file.resolve()), os.path.relpath(file.resolve(), index.resolve()), f"named {file.name}")
    return " ".join(digest(os.fsencode(spelling))[:8] for spelling in spellings)


@dataclass(frozen=True, slots=True)
class Sourced:
    source: str
    """The `name_source` of its file. A fact-check's own id is unique only within that file."""
    check: FactCheck

    def is_from(self, source: str) -> bool:
        """Tell whether its file has the same absolute or relative path. Format 1 recorded no files, so any matches."""
        return not self.source or not set(self.source.split()[:2]).isdisjoint(source.split()[:2])

    def may_be_from(self, source: str) -> bool:
        """Tell whether its file has the same name. Release 0.4.0 recorded no names, so any matches."""
        return self.source.split()[2:] in ([], source.split()[2:])


class Merger:
    """Merges the fact-checks of several files, under ids that are unique across them."""

    def __init__(self, held: Mapping[str, Sourced]) -> None:
        self.by_id = dict(held)
        self._withdrawals: list[FactCheck] = []
        self._at_link: dict[str, list[str]] = defaultdict(list)
        for id, each in held.items():
            self._at_link[_place(each.check.url)].append(id)

    def add(self, source: str, checks: Sequence[FactCheck]) -> None:
        """Add the fact-checks of one file."""
        at_link, added = Counter(_place(check.url) for check in checks), set[str]()
        self._withdrawals += [check for check in checks if check.claim == WITHDRAWN]
        for check in (check for check in checks if check.claim != WITHDRAWN):
            is_alone_there = at_link[_place(check.url)] == 1
            id = self._same_row(source, check, added) or self._at_same_link(source, check, is_alone_there, added)
            if id and _is_older(check, self.by_id[id].check):
                continue
            id = id or next(id for id in _ids_of(check, source) if id not in self.by_id)
            if id not in self.by_id:
                self._at_link[_place(check.url)].append(id)
            elif (earlier := _place(self.by_id[id].check.url)) != _place(check.url):
                self._at_link[earlier].remove(id)
                self._at_link[_place(check.url)].append(id)
            self.by_id[id] = Sourced(source, replace(check, id=id))
            added.add(id)

    def withdraw(self) -> None:
        """Remove withdrawn findings, and those not rated fake, which earlier desks also exported."""
        for withdrawal in self._withdrawals:
            for id in filter(self.by_id.__contains__, self._at_link[_place(withdrawal.url)]):
                if not _is_older(withdrawal, self.by_id[id].check):
                    del self.by_id[id]
        self.by_id = {
            id: held for id, held in self.by_id.items() if held.check.rating == "Fake" or not finding_at(held.check.url)
        }

    def _same_row(self, source: str, new: FactCheck, added: set[str]) -> str | None:
        """Return the id of an identical fact-check, or of an earlier version of the same table row."""
        for id in filter(self.by_id.__contains__, _ids_of(new, source)):
            old = self.by_id[id]
            if old.check == replace(new, id=id):
                return id
            if id in added or old.check.publisher not in (new.publisher, ""):
                continue
            if old.is_from(source) and _similarity(old.check, new) >= (0.7 if new.id else 1):
                return id
            if old.may_be_from(source) and old.check.claim == new.claim and new.id:
                return id
        return None

    def _at_same_link(self, source: str, new: FactCheck, is_alone_there: bool, added: set[str]) -> str | None:
        """Return the id of an earlier version at the same link. One article may check several claims at once."""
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
            # With the same date, a similar claim in another file may be the next page of one API response.
            is_corrected = is_another_day or (is_its_successor and self.by_id[id].is_from(source))
            if is_rewritten or (is_corrected and _similarity(old, new) >= 0.93):
                return id
        return None


def _ids_of(check: FactCheck, source: str) -> Iterator[str]:
    """Yield candidate ids: its own id or link, then that with hashes of ever more fields, in case of collisions."""
    own = digest(check.claim.encode())[:8]
    yield (first := check.id or check.url or own)
    for more in ("", (check.publisher, check.url, source[:8]), check):
        yield f"{first}#{digest(ascii((own, more)).encode())[:8] if more else own}"


def _place(url: str) -> str:
    """Canonicalise a link. A bare site gives an empty string, since it identifies no review."""
    if post := finding_at(url):  # A desk's address may change.
        return post
    host, _, path = _TRACKING.sub("", url).partition("://")[2].partition("/")
    return f"{host.lower().removeprefix('www.')}/{path}" if (path := path.rstrip("/?&")) else ""


def _similarity(one: FactCheck, other: FactCheck) -> float:
    return SequenceMatcher(None, one.claim[:500], other.claim[:500], autojunk=False).ratio()


def _is_older(one: FactCheck, other: FactCheck) -> bool:
    (first, second), _ = parse_dates([one.date, other.date]) if one.date != other.date else ((None, None), None)
    return bool(first and second and first < second)
