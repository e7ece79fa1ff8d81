"""A served desk's background threads: export the marks table, and pick up new posts and new fact-checks."""

import logging
import sqlite3
import threading
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager

from eanbs.desk.adding.fact_checks import catch_up
from eanbs.desk.storage.marks import Marks
from eanbs.desk.storage.marks_table import MarksTable
from eanbs.desk.storage.schema import POSTS
from eanbs.desk.work.board import Board
from eanbs.errors import EanbsError

log = logging.getLogger(__name__)

_FAILURES = (EanbsError, OSError, sqlite3.Error)


class Background:
    def __init__(self, board: Board) -> None:
        """Update the marks table, and raise if it has a mark that the databases lack."""
        self._board, self._db = board, board.desk.connect()
        self._table = MarksTable(board.desk, self._db)
        self._table.update()
        self.new_marks, self._stop = threading.Event(), threading.Event()

    @contextmanager
    def running(self) -> Iterator[None]:
        (keeper := threading.Thread(target=self._keep_table, daemon=True)).start()
        for job in (self._follow_posts, self._follow_indexes):
            threading.Thread(target=job, daemon=True).start()
        try:
            yield
        finally:
            self._stop.set()
            self.new_marks.set()
            keeper.join()

    def _keep_table(self) -> None:
        is_last = False
        while not is_last:
            self.new_marks.wait(1)
            self.new_marks.clear()
            is_last = self._stop.is_set()
            with self._trying("The table of marks is not up to date"):
                self._board.require_in_place()
                began = time.monotonic()
                self._table.update()
                Marks(self._db).checkpoint_wal()  # A long read may have blocked an earlier checkpoint.
                self._stop.wait(5 * (time.monotonic() - began))  # Throttle, so that large rewrites starve no one.

    def _follow_posts(self) -> None:
        while not self._stop.wait(1):
            with self._trying("New posts do not reach the lists"):
                self._board.notice_new_posts()

    def _follow_indexes(self) -> None:
        desk = self._board.desk
        while not self._stop.wait(2):
            with self._trying("New fact-checks do not reach the cards"), closing(desk.database(POSTS)) as db:
                catch_up(desk, db)

    @contextmanager
    def _trying(self, consequence: str) -> Iterator[None]:
        try:
            yield
        except _FAILURES as error:
            log.warning("%s: %s", consequence, error)
            self._stop.wait(30)
