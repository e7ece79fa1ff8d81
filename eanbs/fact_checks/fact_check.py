"""A published fact-check."""

import re
from dataclasses import dataclass, fields

WITHDRAWN = "(withdrawn)"
"""As its claim, this makes a `FactCheck` the withdrawal of the finding at its link."""


def finding_at(url: str) -> str | None:
    """Return the key of the post whose card a link opens, if it is the link of a desk's finding."""
    return match[1] if (match := re.search(r"\?post=([0-9a-f]{32})$", url)) else None


@dataclass(frozen=True, slots=True)
class FactCheck:
    id: str
    """It is empty if the source gives none, until the fact-check joins an index."""
    claim: str
    title: str = ""
    summary: str = ""
    rating: str = ""
    publisher: str = ""
    date: str = ""
    url: str = ""


FIELDS = [field.name for field in fields(FactCheck)]
