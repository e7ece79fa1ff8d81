"""A published fact-check."""

import re
from dataclasses import dataclass, fields

WITHDRAWN = "(withdrawn)"
"""Sentinel claim: a `FactCheck` that has it withdraws the finding at its link."""


def finding_at(url: str) -> str | None:
    """Return the key of the post whose card a link opens, if it is the link of a desk's finding."""
    return match[1] if (match := re.search(r"\?post=([0-9a-f]{32})$", url)) else None


@dataclass(frozen=True, slots=True)
class FactCheck:
    id: str
    """Empty if the source gives none, until the fact-check is indexed."""
    claim: str
    title: str = ""
    summary: str = ""
    rating: str = ""
    publisher: str = ""
    date: str = ""
    url: str = ""


FIELDS = [field.name for field in fields(FactCheck)]
