"""The record of which weights an encoder had."""

from pydantic import BaseModel


class Origin(BaseModel):
    name: str
    revision: str
    """The hub's commit, or a hash of local files."""
