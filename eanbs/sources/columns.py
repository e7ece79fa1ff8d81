"""Which column plays which role."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from eanbs.config import Role
from eanbs.errors import EanbsError

_PUNCTUATION = re.compile(r"[\W_]+")

SYNONYMS: dict[Role, tuple[str, ...]] = {
    "id": ("postid", "tweetid", "statusid", "newsid", "idstr"),
    "text": ("posttext", "tweettext", "fulltext", "tweet", "content", "body", "caption", "message"),
    "image": (
        *("images", "imagepath", "imagepaths", "imagefile", "imagefilename", "imagename", "imageid", "imageids"),
        *("img", "imgpath", "photo", "picture"),
    ),
    "label": ("labels", "class", "target", "veracity"),
    "event": ("eventid", "eventname"),
    "created_at": ("timestamp", "date", "datetime", "created", "postedat", "publishedat"),
    "split": ("subset", "partition"),
}


def plain(name: str) -> str:
    """Strip a name of its case, spacing and punctuation. A very long cell is no name, and only its start is kept."""
    return _PUNCTUATION.sub("", unicodedata.normalize("NFKC", name[:500]).casefold())


@dataclass(frozen=True)
class Columns:
    """What a reader looks for in a header."""

    required: tuple[Role, ...]
    optional: tuple[Role, ...]
    named: Mapping[Role, str] = field(default_factory=dict)

    def roles(self, names: Sequence[str]) -> set[Role]:
        keys = [plain(name) for name in names]
        return {role for role in SYNONYMS if self._candidates(role, names, keys)}

    def find_header(self, rows: Sequence[Sequence[str]]) -> int:
        """Find the first row that names our columns. A title may name one by chance, and so may a post further down."""
        named = [self.roles(row) for row in rows]
        for at, (row, roles) in enumerate(zip(rows, named, strict=True)):
            if len(roles) > 1 or (roles - {"created_at"} and sum(map(bool, row)) > 2):
                # A row of group names stands directly above a fuller one, and has gaps.
                grouping = not all(row) and at + 1 < len(rows) and len(named[at + 1]) > len(roles)
                return at + grouping
        return next((at for at, roles in enumerate(named) if roles.intersection(self.required)), 0)

    def locate(self, names: Sequence[str], table: str) -> dict[Role, int]:
        positions: dict[Role, int] = {}
        keys = [plain(name) for name in names]
        for role in self.required + self.optional:
            candidates = self._candidates(role, names, keys)
            if len(candidates) > 1:
                rivals = " and ".join(repr(names[position]) for position in candidates)
                raise EanbsError(
                    f"In {table}, {rivals} could each be the {role}. Rename one, or use --column {role}=NAME."
                )
            if candidates:
                positions[role] = candidates[0]
            elif self.named.get(role, role in self.required):
                listed = ", ".join(repr(name[:30]) for name in names[:20] if name) or "none"
                raise EanbsError(
                    f"{table} has no {self.named.get(role) or role!r} column (its columns: {listed}). "
                    f"Add it, or name the right one with --column {role}=NAME."
                )
        return positions

    def _candidates(self, role: Role, names: Sequence[str], keys: Sequence[str]) -> list[int]:
        if role in self.named:
            wanted = self.named[role]
            exact = [position for position, name in enumerate(names) if name.strip() == wanted]
            return (exact or [position for position, key in enumerate(keys) if key == plain(wanted)]) if wanted else []
        taken = {plain(name) for name in self.named.values()}
        for choices in ((plain(role),), SYNONYMS[role]):
            if found := [position for position, key in enumerate(keys) if key in choices and key not in taken]:
                return found
        return []
