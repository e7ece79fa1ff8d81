"""Answer a page's poll with the desk's current lists, and the card that the page holds or is assigned."""

from typing import Annotated

from pydantic import BaseModel, Field, StringConstraints

from eanbs.desk.ranker import MAX_MARKS
from eanbs.desk.storage.search import find_items
from eanbs.desk.work import reasons
from eanbs.desk.work.board import Board, View
from eanbs.desk.work.cards import describe_card, describe_entry
from eanbs.desk.work.display import Json
from eanbs.desk.work.lines import Arrangement, lay_out

KEY = "^[0-9a-f]{32}$"
_LISTED = 30

Key = Annotated[str, StringConstraints(pattern=KEY)]
CardId = Annotated[int, Field(ge=0, lt=2**62)]
Name = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1, max_length=60)]


class Poll(BaseModel):
    who: Name
    session: Annotated[str, StringConstraints(max_length=60)] = ""
    """Identifies the browser page, independently of the reviewer."""
    view: View = "todo"
    query: Annotated[str, StringConstraints(strip_whitespace=True, max_length=300)] = ""
    card: CardId | None = None
    post: Key | None = None
    """The item to put in focus, on whichever card it is."""
    deal: bool = False
    """Whether to assign a card if the page names none, or one that has no work left for this reviewer."""
    skipped: list[CardId] = []
    step: Name | None = None
    """A step whose response was lost. The answer says whether it was saved."""
    version: str = ""
    """If the desk still has this version, the card is not sent again."""


def answer_poll(board: Board, poll: Poll) -> Json:
    """Renew the page's lease, and return its lists. The card is included only if it has changed."""
    counts, found = board.counts(), board.cards_of(find_items(board.db, poll.query) if poll.query else ())
    listed = list(found) if poll.query else board.listed(poll.view)
    card, arrangement = _current_card(board, poll, listed, found)
    board.lease(poll.session, poll.who, card, bool(poll.query))
    holders, version = board.holders(poll.session), f"{board.version} {arrangement and arrangement.focus['key']}"
    entries = ((each, describe_entry(board, found.get(each, each), poll.query)) for each in listed[:_LISTED])
    answer = {
        "version": version,
        "saved": bool(poll.step and board.marks.has_step(poll.step)),
        "counts": counts,
        "listed": len(listed) if poll.query else counts[poll.view],
        "entries": [entry | {"card": id, "holder": holders.get(id)} for id, entry in entries],
        "holder": holders.get(card) if card else None,
    }
    if version != poll.version:
        latest = board.progress.latest(MAX_MARKS)
        answer["card"] = describe_card(board, card, arrangement, poll.who, poll.query) if card and arrangement else None
        answer["latest"] = [describe_entry(board, row["claim"]) | {"post": row["key"]} for row in latest[:5]]
        answer["track_record"] = reasons.track_record(latest)
    return answer


def _current_card(
    board: Board, poll: Poll, listed: list[int], found: dict[int, int]
) -> tuple[int | None, Arrangement | None]:
    def with_layout(card: int | None, item: int | None) -> tuple[int | None, Arrangement | None]:
        return card, lay_out(board, card, poll.who, poll.view, item) if card else None

    query = "SELECT id FROM items WHERE key IN (:post, (SELECT successor FROM removed WHERE key = :post))"
    named = board.db.execute(query, {"post": poll.post}).fetchall()
    if holding := board.cards_of(id for (id,) in named):
        return with_layout(*holding.popitem())
    card, arrangement = with_layout(poll.card, None if poll.deal else found.get(poll.card or 0))
    if not poll.deal or (arrangement and arrangement.has_work):
        return card, arrangement
    skipped = {*poll.skipped, card}
    free = (each for each in listed if each not in skipped)
    if poll.view == "disputed" and not poll.query:
        free = (each for each in free if (own := with_layout(each, None)[1]) and own.has_work)
    # A search asks for a specific card, so it ignores a colleague's lease.
    dealt = next(free, None) if poll.query else board.deal(poll.session, poll.who, free)
    return with_layout(dealt, found.get(dealt or 0))
