"""Column roles, and the column names that map to them."""

import re
import unicodedata
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from functools import lru_cache

from eanbs.config import Role

_PUNCTUATION = re.compile(r"[\W_]+")
_COMMA_OUTSIDE_BRACKETS = re.compile(r",(?![^\[({]*[\])}])")

PREFERRED: dict[Role, str] = {
    "id": "idstr id",
    "text": "noteposttext notetweettext extendedtweetfulltext fulltext text",
    "image": "image",
    "label": "label",
    "event": "event",
    "created_at": "createdat",
    "split": "split",
    "url": "posturl tweeturl permalink url link",
    "reach": "reach shares sharecount retweets retweetcount publicmetricsretweetcount publicmetricsrepostcount reposts"
    " repostcount views viewcount impressions",
}
"""Each role's preferred names, by priority. A table may have several: in each row, the first non-empty one is used."""

SYNONYMS: dict[Role, str] = {
    "id": "postid tweetid statusid newsid",
    "text": "posttext tweettext tweet content body caption message",
    "image": "images imagepath imagepaths imagefile imagefilename imagename imageid imageids img imgpath photo picture",
    "label": "labels class target veracity",
    "event": "eventid eventname",
    "created_at": "timestamp date datetime created postedat publishedat",
    "split": "subset partition",
}
"""Fallback names, for a table with no preferred one. Two for the same role are ambiguous, and the user must choose."""

_LAST_RESORTS: dict[Role, str] = {
    "image": "imageurl imageurls imgurl photourl mediaurl mediaurls attachmentsmedia"
    " video videopath videofile videourl",
    "created_at": "postcreated",
}


@lru_cache(maxsize=1024)
def _plain(start: str) -> str:
    return _PUNCTUATION.sub("", unicodedata.normalize("NFKC", start).casefold())


def plain(name: str) -> str:
    """Normalise a column name: drop case, spacing and punctuation. A very long cell is no name, so it is truncated."""
    return _plain(name[:500])


def usual_columns(role: Role, keys: Mapping[str, str]) -> list[str]:
    """List the columns in a role's best matching tier of names, best first. `keys` has their normalised names."""
    for table in (PREFERRED, SYNONYMS, _LAST_RESORTS):
        usual = table.get(role, "").split()
        if found := [name for name, key in keys.items() if key in usual]:
            return sorted(found, key=lambda name: usual.index(keys[name]))
    return []


def several(names: str) -> list[str]:
    """Split the user's column list for one role at the commas outside brackets."""
    return [name.strip() for name in _COMMA_OUTSIDE_BRACKETS.split(names) if name.strip()]


@dataclass(frozen=True)
class Columns:
    """What a reader looks for in a table."""

    required: tuple[Role, ...]
    optional: tuple[Role, ...]
    named: Mapping[Role, str] = field(default_factory=dict)
    keep: tuple[str, ...] = ()
    keep_all: bool = False
    """Keep every column, except one that is named after the role it is mapped to."""
    numbered_labels: bool = False
    """The user has mapped numeric labels, so class names in the file's metadata are ignored."""

    def roles_among(self, names: Collection[str]) -> set[Role]:
        """Return the roles that `names` match, which identify a row as a header or an object as a post."""
        keys = {name: plain(name) for name in names if name}
        roles = {role for role in SYNONYMS if role not in self.named and usual_columns(role, keys)}
        wanted = {role: {plain(each) for each in (name, *several(name))} for role, name in self.named.items() if name}
        return roles | {role for role, own in wanted.items() if own.intersection(keys.values())}
