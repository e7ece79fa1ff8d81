"""The roles that columns play, and the names by which they are known."""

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
"""A table may have several of these names for a role. In each row, the first that is filled counts."""

SYNONYMS: dict[Role, str] = {
    "id": "postid tweetid statusid newsid",
    "text": "posttext tweettext tweet content body caption message",
    "image": "images imagepath imagepaths imagefile imagefilename imagename imageid imageids img imgpath photo picture",
    "label": "labels class target veracity",
    "event": "eventid eventname",
    "created_at": "timestamp date datetime created postedat publishedat",
    "split": "subset partition",
}
"""These count if a table has no preferred name. Two of them for one role are a question for the user."""

_LAST_RESORTS: dict[Role, str] = {
    "image": "imageurl imageurls imgurl photourl mediaurl mediaurls attachmentsmedia"
    " video videopath videofile videourl",
    "created_at": "postcreated",
}


@lru_cache(maxsize=1024)
def _plain(start: str) -> str:
    return _PUNCTUATION.sub("", unicodedata.normalize("NFKC", start).casefold())


def plain(name: str) -> str:
    """Strip a name of its case, spacing and punctuation. A very long cell is no name, and only its start is kept."""
    return _plain(name[:500])


def usual_columns(role: Role, keys: Mapping[str, str]) -> list[str]:
    """List the columns that have the best kind of name for a role, the best first. `keys` has their plain names."""
    for table in (PREFERRED, SYNONYMS, _LAST_RESORTS):
        usual = table.get(role, "").split()
        if found := [name for name, key in keys.items() if key in usual]:
            return sorted(found, key=lambda name: usual.index(keys[name]))
    return []


def several(names: str) -> list[str]:
    """Part what the user has named for one role."""
    return [name.strip() for name in _COMMA_OUTSIDE_BRACKETS.split(names) if name.strip()]


@dataclass(frozen=True)
class Columns:
    """What a reader looks for in a table."""

    required: tuple[Role, ...]
    optional: tuple[Role, ...]
    named: Mapping[Role, str] = field(default_factory=dict)
    keep: tuple[str, ...] = ()
    keep_all: bool = False
    """Every column is kept, but one that is named after the role which it plays."""
    numbered_labels: bool = False
    """The user has said what the labels' numbers mean, so the names that a file gives them are not wanted."""

    def roles_among(self, names: Collection[str]) -> set[Role]:
        """Find the roles by which a row is known to be a header, or an object to be a post."""
        keys = {name: plain(name) for name in names if name}
        roles = {role for role in SYNONYMS if role not in self.named and usual_columns(role, keys)}
        wanted = {role: {plain(each) for each in (name, *several(name))} for role, name in self.named.items() if name}
        return roles | {role for role, own in wanted.items() if own.intersection(keys.values())}
