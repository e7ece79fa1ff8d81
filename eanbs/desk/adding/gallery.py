"""Store a desk's media files, and group the near-duplicate pictures."""

import sqlite3
from concurrent.futures import ThreadPoolExecutor

from tqdm import tqdm

from eanbs.copies.index import PictureIndex
from eanbs.copies.pictures import is_only_resized
from eanbs.copies.store import StillStore
from eanbs.copies.texts import have_distinct_passages
from eanbs.cores import CORES
from eanbs.desk.storage.folder import Desk
from eanbs.media.examiner import Examiner
from eanbs.media.later_frames import later_words
from eanbs.media.stills import Still
from eanbs.post import ImageProblem, StoredImage, UnusableImage
from eanbs.preprocessing.images.image_bytes import reading
from eanbs.preprocessing.ocr.picture_words import with_words
from eanbs.storage.files import write_bytes
from eanbs.storage.hashing import digest


class Gallery:
    def __init__(self, desk: Desk, db: sqlite3.Connection, examiner: Examiner) -> None:
        self._desk, self._db, self._examiner = desk, db, examiner
        self._new: dict[str, tuple[str, str | None]] = {}
        """Maps each new file's key to its OCR text and its OCR problem."""
        self.unusable: dict[StoredImage, tuple[str | None, ImageProblem]] = {}
        """For each file that was refused, the key of its content if that could be read, and its problem."""
        self.stills = StillStore(db)
        self.copies = PictureIndex(self.stills, desk.picture_search)

    def add_file(self, file: StoredImage) -> str:
        """Store a usable file with its frames, unless the desk has it, and return its key."""
        key = None
        try:
            with reading(file) as content:
                key = digest(content)
                if key not in self._new and not self.stills.of_file(key):
                    examined = self._examiner.examine(content)
                    for still in examined.stills:
                        if still.is_frame:
                            self.store(still.jpeg)
                    later = later_words(content, examined.stills, self._examiner.word_reader)
                    problem = examined.words_problem or (None if later is None else "frames")
                    self._new[key] = with_words("", examined.words, *later or ()).strip(), problem
                return self.store(content)
        except UnusableImage as error:
            self.unusable[file] = (key, error.problem)
            raise

    def record_new_files(self) -> None:
        """Insert the new files. Each takes the `picture` of an earlier near-duplicate, or else its own key."""
        self._db.execute("UPDATE stills SET jpeg = small_copy(key) WHERE jpeg = x''")
        if not (files := sorted(self._new)):
            return
        # Read the stills from the cache again, rather than keep them all in memory.
        self.copies.add(still for key in files for still in self._examiner.examine(self._desk.image(key)).stills)
        with ThreadPoolExecutor(CORES) as pool:
            sources = list(tqdm(pool.map(self._earlier_copy, files), "Finding copies", len(files), mininterval=2))
        for key, source in zip(files, sources, strict=True):
            picture = self.file(source)["picture"] if source else key
            self._db.execute("INSERT INTO files VALUES (?, ?, ?, ?, ?)", (key, picture, *self._new[key], key))
            if source and self._differ_only_in_size(key, name := self.file(source)["name"]):
                self._db.execute("UPDATE files SET name = ? WHERE key = ?", [name, key])

    def _differ_only_in_size(self, *files: str) -> bool:
        """Tell whether two pictures differ only in size. False for text or video, where an edit may not show."""
        if any(not row or row["is_video"] or row["words"] or row["words_problem"] for row in map(self.file, files)):
            return False
        jpegs = [self.stills.of_file(file)[0].jpeg for file in files]
        return all(jpegs) and is_only_resized(*jpegs)

    def _earlier_copy(self, file: str) -> str | None:
        def is_earlier(other: Still) -> bool:
            is_before = other.file not in self._new or other.file < file
            return is_before and not have_distinct_passages(stills[0].words, other.words)

        if self._new[file][1] == "cut_short":  # Two screenshots of one app may differ only in what was not read.
            return None
        stills = self.stills.of_file(file)
        return next((copy.file for still in stills for copy in self.copies.copies_of(still, is_earlier)), None)

    def file(self, key: str) -> sqlite3.Row:
        return self._db.execute("SELECT * FROM media WHERE key = ?", [key]).fetchone()

    def store(self, content: bytes) -> str:
        """Put a picture among the desk's files, and return its key."""
        if not (path := self._desk.image(digest(content))).exists():
            write_bytes(path, content)
        return path.name
