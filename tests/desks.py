"""Work at a desk without a browser."""

import json

from eanbs.config import Source
from eanbs.desk.adding import addition
from eanbs.desk.adding.tools import Tools
from eanbs.desk.storage.folder import Desk
from eanbs.desk.storage.marks import Step
from eanbs.desk.storage.marks_table import settled_posts
from eanbs.desk.storage.search import find_items
from eanbs.desk.work.board import Board
from eanbs.desk.work.polling import Poll, answer_poll
from eanbs.scoring.detector import Detector
from tests.helpers import write_table


def add(table, folder, bundle=None, index=None, **options):
    tools = Tools.of(bundle and Detector.load(bundle, lazy=True), index)
    addition.review(Source(path=str(table)), folder, addition.Addition(tools, **options))
    return Board(Desk(folder))


def add_posts(posts, folder, bundle, **options):
    """A post is a row, or its id, its text and optionally its image and its date."""
    names = ("id", "text", "image", "created_at")
    rows = [each if isinstance(each, dict) else dict(zip(names, each, strict=False)) for each in posts]
    columns = dict.fromkeys((name for row in rows for name in row), "")
    return add(write_table(folder.with_name("posts.csv"), [columns | row for row in rows]), folder, bundle, **options)


def card(board, **wanted):
    return answer_poll(board, Poll(who="Ana", **wanted))["card"]


def cards(board, view="todo"):
    return [card(board, view=view, card=each) for each in board.listed(view)]


def all_cards(folder):
    return cards(Board(Desk(folder)))


def key_of(board, id):
    return board.db.execute("SELECT key FROM items JOIN posts ON item = items.id WHERE posts.id = ?", [id]).fetchone()[
        0
    ]


def card_of(board, id):
    return card(board, post=key_of(board, id))


def line_of(board, id):
    return next(line for line in card_of(board, id)["lines"] if id in ids_in(line))


def search(board, query):
    return list(board.cards_of(find_items(board.db, query)))


def ids_in(*lines):
    return sorted(post["id"] for line in lines for variant in line["variants"] for post in variant["posts"])


def ids_of(card):
    """The ids of a card's posts, claim by claim."""
    claims = dict.fromkeys(line["claim"] for line in card["lines"])
    return [ids_in(*(line for line in card["lines"] if line["claim"] == claim)) for claim in claims]


def ticked(card):
    return ids_in(*(line for line in card["lines"] if line["ticked"]))


def words(shown, kind=None):
    return "".join(part for part, own in shown["parts"] if kind in (None, own))


def mark(board, who, label, *ids, settles=False, note=""):
    keys, step = [key_of(board, id) for id in ids], Step(who)
    board.marks.store(step, keys, label, note, keys if settles else ())
    return step


def labels(board):
    return {row["id"]: row["label"] for row in map(json.loads, settled_posts(board.desk).splitlines())}
