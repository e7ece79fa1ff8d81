"""A published fact-check."""

from dataclasses import dataclass, fields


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
