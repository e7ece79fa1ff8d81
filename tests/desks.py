"""Work at a desk without a browser."""

from eanbs.config import Source
from eanbs.desk import adding
from eanbs.desk.board import Board
from eanbs.desk.cards import describe_card
from eanbs.desk.store import Desk
from eanbs.desk.tools import Tools
from eanbs.scoring.scorer import Scorer


def add(table, folder, bundle=None, index=None, **options):
    tools = Tools.of(bundle and Scorer.of(bundle), index)
    adding.review(Source(path=str(table)), folder, adding.Addition(tools, **options))
    return Board(Desk(folder))


def items_of(card):
    return [item for claim in card["claims"] for item in claim["items"]]


def ids_of(card):
    """The ids of a card's posts, claim by claim."""
    return [sorted(post["id"] for item in claim["items"] for post in item["posts"]) for claim in card["claims"]]


def cards(board, view="todo"):
    return [describe_card(board, card, "") for card in board.lists()[view]]


def all_cards(folder):
    return cards(Board(Desk(folder)))


def card_of(board, id):
    return describe_card(board, board.search(id)[0], "")


def mark(board, who, label, *ids, settles=False):
    query = "SELECT key FROM items JOIN posts ON item = items.id WHERE posts.id = ?"
    keys = [board.db.execute(query, [id]).fetchone()[0] for id in ids]
    board.mark(who, dict.fromkeys(keys, label), keys if settles else ())
