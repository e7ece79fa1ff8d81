"""Which column plays which role."""

import re
import unicodedata
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from eanbs.config import Role
from eanbs.errors import EanbsError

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
    """A name without its case, spacing and punctuation."""
    return re.sub(r"[\W_]+", "", unicodedata.normalize("NFKC", name).casefold())


@dataclass(frozen=True)
class Columns:
    """What a reader looks for in a header."""

    required: tuple[Role, ...]
    optional: tuple[Role, ...]
    named: Mapping[Role, str] = field(default_factory=dict)

    def likeness(self, names: Sequence[str]) -> tuple[int, bool]:
        """How much a row looks like the header. A title may name one role, so two count for more."""
        found = {role for role in SYNONYMS if self._candidates(role, names)}
        return len(found.intersection(self.required)), len(found) > 1

    def locate(self, names: Sequence[str], table: str) -> dict[Role, int]:
        positions: dict[Role, int] = {}
        for role in self.required + self.optional:
            candidates = self._candidates(role, names)
            if len(candidates) > 1:
                rivals = " and ".join(repr(names[position]) for position in candidates)
                raise EanbsError(
                    f"In {table}, {rivals} could each be the {role}. Rename one, or use --column {role}=NAME."
                )
            if candidates:
                positions[role] = candidates[0]
            elif role in self.required or self.named.get(role):
                seen = ", ".join(repr(name[:30]) for name in names[:20] if name) or "none"
                raise EanbsError(
                    f"{table} has no {self.named.get(role) or role!r} column (its columns: {seen}). "
                    f"Add it, or name the right one with --column {role}=NAME."
                )
        return positions

    def _candidates(self, role: Role, names: Sequence[str]) -> list[int]:
        keys = [plain(name) for name in names]
        if role in self.named:
            wanted = self.named[role]
            exact = [position for position, name in enumerate(names) if name.strip() == wanted]
            return (exact or [position for position, key in enumerate(keys) if key == plain(wanted)]) if wanted else []
        taken = {plain(name) for name in self.named.values()}
        for choices in ((plain(role),), SYNONYMS[role]):
            if found := [position for position, key in enumerate(keys) if key in choices and key not in taken]:
                return found
        return []
