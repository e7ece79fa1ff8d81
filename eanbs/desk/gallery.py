"""The desk's own copies of its posts' files, and which of them show the same picture."""

import sqlite3
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from tqdm import tqdm

from eanbs.copies.pictures import Neighbours
from eanbs.copies.search import PictureSearch
from eanbs.copies.stills import stills_of
from eanbs.copies.texts import say_different_things
from eanbs.desk.store import Desk
from eanbs.desk.tools import Tools
from eanbs.files import write_bytes
from eanbs.hashing import digest
from eanbs.post import StoredImage
from eanbs.preprocessing.image_bytes import reading
from eanbs.preprocessing.images import CORES, with_decoded


@dataclass(frozen=True)
class StoredStill:
    key: str
    file: str
    words: str
    embedding: NDArray[np.float16]


class Gallery:
    def __init__(self, desk: Desk, db: sqlite3.Connection, tools: Tools) -> None:
        self._desk, self._db, self._tools, self._embedder = desk, db, tools, tools.copy_embedder()
        self._new: dict[str, list[StoredStill]] = {}
        self._lock = threading.Lock()
        self._search_file = desk.folder / "pictures.faiss"
        self._neighbours = Neighbours()

    def add_file(self, file: StoredImage) -> str:
        """Store a usable file with its stills, unless the desk has it, and return its key."""
        with reading(file) as content:
            key = digest(content)
            if key not in self._new and not self._ask("SELECT 1 FROM files WHERE key = ?", key):
                stills = stills_of(content, self._tools.filter, self._tools.word_reader)
                for name, stored in {key: content, **{still.key: still.content for still in stills}}.items():
                    write_bytes(self._desk.image(name), stored)
                embeddings = (with_decoded(still.content, self._embedder.embed).astype(np.float16) for still in stills)
                self._new[key] = [StoredStill(a.key, key, a.words, b) for a, b in zip(stills, embeddings, strict=True)]
        return key

    def record_new_files(self) -> None:
        """Give each new file the name of the picture that it copies, or its own key if it copies none."""
        if not self._new:
            return
        files, first_numbers = sorted(self._new), {}
        number = self._ask("SELECT coalesce(max(number) + 1, 0) FROM stills")[0][0]
        self._neighbours = self._stored_search(number)
        for key in files:
            first_numbers[key] = number
            for still in self._new[key]:
                values = (number, still.key, key, still.words, still.embedding.tobytes())
                self._db.execute("INSERT INTO stills VALUES (?, ?, ?, ?, ?)", values)
                number += 1
        missing = self._ask("SELECT embedding FROM stills WHERE number >= ? ORDER BY number", len(self._neighbours))
        self._neighbours.add(np.array([np.frombuffer(row[0], np.float16) for row in missing]))

        search = PictureSearch(self._neighbours, lambda number: self.content(self._still(number)["key"]))
        with ThreadPoolExecutor(CORES) as pool:
            found = pool.map(lambda key: self._earlier_copy(key, first_numbers[key], search), files)
            sources = list(tqdm(found, total=len(files), desc="Finding copies", mininterval=2))
        for key, source in zip(files, sources, strict=True):
            picture = self.file(source)["picture"] if source else key
            self._db.execute("INSERT INTO files VALUES (?, ?, ?)", (key, picture, self._new[key][0].words))

    def _earlier_copy(self, key: str, before: int, search: PictureSearch) -> str | None:
        for still in self._new[key]:

            def is_wanted(number: int, words: str = still.words) -> bool:
                return number < before and not (words and say_different_things(words, self._still(number)["words"]))

            for number in search.copies(still.embedding, self._desk.image(still.key).read_bytes, is_wanted):
                return self._still(number)["file"]
        return None

    def _stored_search(self, count: int) -> Neighbours:
        """The file only saves time. It is written after the database, so it may lack the last stills."""
        with suppress(OSError, RuntimeError):
            stored = self._search_file.read_bytes()
            if (
                stored[:32] == digest(stored[32:]).encode()
                and len(found := Neighbours.from_bytes(stored[32:])) <= count
            ):
                return found
        return Neighbours()

    def save_search(self) -> None:
        if len(self._neighbours):
            content = self._neighbours.to_bytes()
            write_bytes(self._search_file, digest(content).encode() + content)

    def file(self, key: str) -> sqlite3.Row:
        return self._ask("SELECT * FROM files WHERE key = ?", key)[0]

    def stills(self, file: str) -> list[StoredStill]:
        rows = self._ask("SELECT * FROM stills WHERE file = ? ORDER BY number", file)
        return [
            StoredStill(row["key"], file, row["words"], np.frombuffer(row["embedding"], np.float16)) for row in rows
        ]

    def content(self, key: str) -> bytes:
        return self._desk.image(key).read_bytes()

    def add_other(self, content: bytes) -> str:
        """Store a picture that is none of the posts', and return its key."""
        if not (path := self._desk.image(digest(content))).exists():
            write_bytes(path, content)
        return path.name

    def _still(self, number: int) -> sqlite3.Row:
        return self._ask("SELECT key, file, words FROM stills WHERE number = ?", number)[0]

    def _ask(self, query: str, *values: object) -> list[sqlite3.Row]:
        with self._lock:
            return self._db.execute(query, values).fetchall()
