"""Which column plays which role."""

import re
import unicodedata
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field

from eanbs.config import Role
from eanbs.errors import ColumnOption, EanbsError, Option
from eanbs.sources.cells import kept_key

_PUNCTUATION = re.compile(r"[\W_]+")

PREFERRED: dict[Role, tuple[str, ...]] = {
    "id": ("idstr", "id"),
    "text": ("notetweettext", "extendedtweetfulltext", "fulltext", "text"),
    "image": ("image",),
    "label": ("label",),
    "event": ("event",),
    "created_at": ("createdat",),
    "split": ("split",),
    "url": ("posturl", "tweeturl", "permalink", "url", "link"),
    "reach": (
        *("reach", "shares", "sharecount", "retweets", "retweetcount", "publicmetricsretweetcount", "reposts"),
        *("repostcount", "views", "viewcount", "impressions"),
    ),
}
"""A table may have several of these names for a role. In each row, the first that is filled counts."""

SYNONYMS: dict[Role, tuple[str, ...]] = {
    "id": ("postid", "tweetid", "statusid", "newsid"),
    "text": ("posttext", "tweettext", "tweet", "content", "body", "caption", "message"),
    "image": (
        *("images", "imagepath", "imagepaths", "imagefile", "imagefilename", "imagename", "imageid", "imageids"),
        *("img", "imgpath", "photo", "picture"),
    ),
    "label": ("labels", "class", "target", "veracity"),
    "event": ("eventid", "eventname"),
    "created_at": ("timestamp", "date", "datetime", "created", "postedat", "publishedat"),
    "split": ("subset", "partition"),
}
"""These count if a table has no preferred name. Two of them for one role are a question for the user."""

_LAST_RESORTS: dict[Role, tuple[str, ...]] = {
    "image": (
        "imageurl",
        "imageurls",
        "imgurl",
        "photourl",
        "mediaurl",
        "mediaurls",
        "attachmentsmedia",
        "video",
        "videopath",
        "videofile",
        "videourl",
    )
}

Positions = dict[str, list[int]]
"""For each role or kept column, the columns in which to look for it, the best first."""


def plain(name: str) -> str:
    """Strip a name of its case, spacing and punctuation. A very long cell is no name, and only its start is kept."""
    return _PUNCTUATION.sub("", unicodedata.normalize("NFKC", name[:500]).casefold())


def names_a_role(name: str) -> bool:
    key = plain(name)
    return any(key in names for table in (PREFERRED, SYNONYMS) for names in table.values())


@dataclass(frozen=True)
class Columns:
    """What a reader looks for in a header."""

    required: tuple[Role, ...]
    optional: tuple[Role, ...]
    named: Mapping[Role, str] = field(default_factory=dict)
    keep: tuple[str, ...] = ()
    keep_others: bool = False
    """Every column that has no role is kept too."""
    numbered_labels: bool = False
    """The user has said what the labels' numbers mean, so the names that a file gives them are not wanted."""

    @property
    def wanted_by_name(self) -> dict[str, str]:
        """Map each role that the user has named, and each kept column, to that name."""
        roles = {str(role): name for role, name in self.named.items() if role in self.required + self.optional and name}
        return roles | {kept_key(name): name for name in self.keep}

    def roles(self, names: Sequence[str]) -> set[Role]:
        """Find the roles by which a row is known to be a header."""
        keys = [plain(name) for name in names]
        return {role for role in SYNONYMS if self._candidates(role, names, keys)}

    def find_header(self, rows: Sequence[Sequence[str]], heads_a_table: Callable[[int], bool] = lambda at: True) -> int:
        """Find the first row that names our columns. A title may name one by chance, and so may a post further down."""
        lone_name = None
        for at, row in enumerate(rows):
            roles = self.roles(row)
            is_wide = lone_name is None and roles - {"created_at"} and sum(map(bool, row)) > 2
            if (len(roles) > 1 or is_wide) and (at == 0 or heads_a_table(at)):
                # A row of group names stands directly above a fuller one, and has gaps.
                is_grouping = not all(row) and at + 1 < len(rows) and len(self.roles(rows[at + 1])) > len(roles)
                return at + is_grouping
            if (
                lone_name is None
                and roles.intersection(self.required)
                and (at == 0 or len(row) == 1 or heads_a_table(at))
            ):
                lone_name = at
        return lone_name or 0

    def locate(self, names: Sequence[str], table: str, skip: Sequence[str] = ()) -> Positions:
        """Find those roles and kept columns that a header has, but for the roles to `skip`."""
        keys = [plain(name) for name in names]
        positions: Positions = {}
        for role in self.required + self.optional:
            candidates = [] if role in skip else self._candidates(role, names, keys)
            is_ranked = role not in self.named and len({keys[position] for position in candidates}) == len(candidates)
            if len(candidates) > 1 and not (is_ranked and keys[candidates[0]] in PREFERRED[role]):
                if role not in SYNONYMS:
                    continue  # A link or a count is not worth stopping for.
                rivals = " and ".join(repr(names[position]) for position in candidates)
                raise EanbsError(
                    f"In {table}, {rivals} could each be the {role}. ",
                    "Rename one, or use ",
                    ColumnOption(role, "NAME"),
                    ".",
                )
            if candidates:
                positions[role] = candidates
        if self.keep_others:
            taken = {position for each in positions.values() for position in each}
            others = (at for at, name in enumerate(names) if name and at not in taken and not names_a_role(name))
            positions |= {kept_key(names[at]): [at] for at in others}
        for name in self.keep:
            if found := _find_by_name(name, names, keys)[:1] or positions.get(name):
                positions[kept_key(name)] = found
        return positions

    def require(self, found: Sequence[str], names: Sequence[str], table: str) -> None:
        """Refuse a table that lacks a column which is needed, or which the user has named."""
        listed = ", ".join(repr(name[:30]) for name in names[:20] if name) or "none"
        for role in self.required + self.optional:
            if role not in found and self.named.get(role, role in self.required):
                raise EanbsError(
                    f"{table} has no {self.named.get(role) or role!r} column (its columns: {listed}). ",
                    "Add it, or name the right one with ",
                    ColumnOption(role, "NAME"),
                    ".",
                )
        if absent := [name for name in self.keep if kept_key(name) not in found]:
            raise EanbsError(
                f"{table} has no {absent[0]!r} column (its columns: {listed}). Check ", Option("keep"), "."
            )

    def _candidates(self, role: Role, names: Sequence[str], keys: Sequence[str]) -> list[int]:
        if role in self.named:
            return _find_by_name(self.named[role], names, keys) if self.named[role] else []
        taken = {plain(name) for name in self.named.values()}
        for table in (PREFERRED, SYNONYMS, _LAST_RESORTS):
            choices = table.get(role, ())
            if found := [position for position, key in enumerate(keys) if key in choices and key not in taken]:
                return sorted(found, key=lambda position: choices.index(keys[position]))
        return []


def _find_by_name(wanted: str, names: Sequence[str], keys: Sequence[str]) -> list[int]:
    exact = [position for position, name in enumerate(names) if name.strip() == wanted]
    wanted_key = plain(wanted)
    return exact or [position for position, key in enumerate(keys) if key == wanted_key]
