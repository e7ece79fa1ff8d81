"""The Python interface to an index of fact-checks."""

import os
import threading
from collections.abc import Iterable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, TypeVar

import pyarrow as pa

from eanbs.cores import CORES
from eanbs.encoders.encoder import Encoder
from eanbs.encoders.folder import EncoderFolder
from eanbs.encoders.table import TEXT_ENCODER
from eanbs.errors import EanbsError
from eanbs.fact_checks.entailment import Confirmer, Relation
from eanbs.fact_checks.fact_check import FIELDS, FactCheck
from eanbs.fact_checks.index import is_of_format_1, is_unfinished, open_index, open_store, version_of
from eanbs.fact_checks.ngrams import readable
from eanbs.fact_checks.ranking import COEFFICIENTS, Coefficients
from eanbs.fact_checks.search import Candidates, Search
from eanbs.fact_checks.store import FILE, Store
from eanbs.jobs.cluster import once_per_process
from eanbs.media.examiner import Examination, Examiner
from eanbs.post import Post, batched, first_usable
from eanbs.preprocessing.ocr.picture_words import with_words
from eanbs.scoring.columns import PassThrough
from eanbs.scoring.detector import Images, as_post
from eanbs.storage.cache import MemoryCache
from eanbs.storage.changes import file_identity

Table = TypeVar("Table")

_AT_ONCE = 64
SCHEMA = pa.schema(
    {"id": pa.string(), "rank": pa.int64(), "fact_check": pa.string(), "similarity": pa.float64()}
    | {"same_claim": pa.bool_()}
    | dict.fromkeys(("rating", "url", "claim", "publisher", "date", "differs"), pa.string())
)


@dataclass(frozen=True, slots=True)
class Match:
    """A fact-check that a post may be about. The fields from `rating` on, except `differs`, are the publisher's.

    Example:
        [match.url for match in matcher.match("The reservoir was poisoned!") if match.same_claim]
    """

    fact_check: str
    """The fact-check's id."""
    similarity: float
    """The probability that the post and the fact-check are about one thing."""
    same_claim: bool
    """The post states this very claim. It may do so to dispute it."""
    rating: str
    """The publisher's rating of `claim`, not of the post."""
    url: str
    claim: str
    publisher: str
    date: str
    differs: str | None
    """Why a similar post lacks `same_claim`: `contradiction`, `unstated` or `unchecked`."""
    title: str
    summary: str


class Matcher:
    """Finds the published fact-checks that a post may be about. It can be pickled.

    Example:
        Matcher.load("index").match("The reservoir was poisoned!")[0].claim
    """

    def __init__(self, folder: Path, key: str = "") -> None:
        """Name an index, which is loaded on first use. Pickled copies share what they load if their `key` is equal."""
        self.folder, self._key, self._lock = folder, key, threading.RLock()
        self._coefficients = Coefficients.model_validate_json(COEFFICIENTS.read_bytes())
        self._search: Search | None = None
        self._file: int | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return once_per_process, (Matcher, self.folder, self._key)

    @classmethod
    def load(cls, index: str | os.PathLike[str]) -> "Matcher":
        """Load an index. The matcher picks up the fact-checks that `eanbs index` adds later.

        Args:
            index: The folder that `eanbs index` wrote.
        """
        matcher = cls(Path(index).resolve())
        matcher._encoder  # noqa: B018  Verifies the files, and loads it.
        matcher._current_search()
        return matcher

    @cached_property
    def encoders(self) -> EncoderFolder:
        return open_index(self.folder)

    @cached_property
    def _encoder(self) -> Encoder:
        return self.encoders.encoder(TEXT_ENCODER.name)

    @cached_property
    def _confirmer(self) -> Confirmer:
        return Confirmer(self.encoders)

    def _current_search(self) -> Search:
        """Return the search with the latest fact-checks. It reopens a store that an upgrade or a copy has replaced."""
        with self._lock:
            file = None if is_of_format_1(self.folder) else file_identity(self.folder / FILE)
            if not self._search or file not in (self._file, None):
                self._file, self._search = file, Search(open_store(self.folder))
            self._search.catch_up()
            if not self._search.versions and is_unfinished(self.folder):
                raise EanbsError(f"{self.folder} holds no fact-check yet. Run `eanbs index` again, and it goes on.")
            return self._search

    @property
    def version(self) -> str:
        """A hash that changes whenever the index's fact-checks do."""
        return version_of(self._current_search().store, self.encoders.contents)

    @cached_property
    def examiner(self) -> Examiner:
        return Examiner.of(self.encoders, MemoryCache(), takes_stills=False)

    def match(self, text: str | None = None, image: Images = None) -> list[Match]:
        """Return up to five fact-checks for one post, the best first.

        Args:
            text: The post's text.
            image: One picture or several. The OCR text of each is matched together with `text`.
        """
        return next(self.match_many([(text, image)]))

    def match_many(self, posts: Iterable[tuple[str | None, Images] | Mapping[str, Any]]) -> Iterator[list[Match]]:
        """Yield each post's matches, in order.

        Args:
            posts: Pairs of a text and an image, or dictionaries with the keys `text` and `image`.
        """
        if hasattr(posts, "columns"):
            raise EanbsError("match_many takes pairs or dictionaries. For a table, use match_table.")
        return self.match_posts(map(as_post, posts))

    def match_table(
        self,
        table: Table,
        images: str | os.PathLike[str] | None = None,
        columns: Mapping[str, str] | None = None,
        keep: Sequence[str] = (),
    ) -> Table:
        """Match a table of posts, and return one of the same kind with the rows of `eanbs match`.

        Args:
            table: A pandas, Polars or Arrow table.
            images: The folder that image paths are relative to and confined to. By default they start at the current
                folder, and may lead anywhere.
            columns: The column for each role, as in `{"text": "body"}`.
            keep: Columns to copy into the result.
        """
        from eanbs.scoring.frames import PostFrame

        frame = PostFrame(table, images, columns, keep)
        matches = list(self.match_posts(frame.posts()))
        rows = as_rows(frame.ids, matches)
        carried = PassThrough.of((), frame.keep, own=SCHEMA.names)
        return frame.result(rows.drop_columns("post"), carried, rows["post"].to_pylist())

    def match_posts(self, posts: Iterable[Post], examiner: Examiner | None = None) -> Iterator[list[Match]]:
        """Yield each `Post`'s matches, in order.

        Args:
            posts: The posts, which are read a batch at a time.
            examiner: One that has already cached the OCR of these posts' pictures. By default, the index's own.
        """
        examine = (examiner or self.examiner).examine

        def whole_text(post: Post) -> str:
            examined = (first_usable([image], examine) for image in post.images)
            return with_words(post.text, *(each.words for each in examined if isinstance(each, Examination)))

        with ThreadPoolExecutor(CORES) as pool:
            for batch in batched(posts, 4 * _AT_ONCE):
                yield from self.match_texts(list(pool.map(whole_text, batch)))

    def match_texts(self, texts: Sequence[str]) -> list[list[Match]]:
        """Return each text's matches, in order.

        Args:
            texts: Raw texts. One that is empty after cleaning gets no match.
        """
        with self._lock:  # Only one thread loads them.
            encoder, confirmer = self._encoder, self._confirmer
        prepared = list(map(readable, texts))
        matches: dict[str, list[Match]] = {text: [] for text in prepared}
        for batch in batched(filter(None, matches), _AT_ONCE):
            vectors = encoder.unit_vectors(batch)
            with self._lock:
                search = self._current_search()
                candidates = zip(batch, search.candidates(batch, vectors), strict=True)
                best = [(text, *match) for text, own in candidates for match in self._best(own, search.store)]
            relations = confirmer.relations(best)
            for (text, check, similarity), relation in zip(best, relations, strict=True):
                matches[text].append(_as_match(check, similarity, relation))
        return [matches[text] for text in prepared]

    def _best(self, candidates: Candidates, store: Store) -> list[tuple[FactCheck, float]]:
        best = self._coefficients.rank(candidates)
        numbers = candidates.numbers[best].tolist()
        similarities = dict(zip(numbers, self._coefficients.similarities(candidates)[best].tolist(), strict=True))
        checks = store.checks(numbers)  # One may have been removed a moment ago.
        return [(checks[number], similarities[number]) for number in numbers if number in checks]


def _as_match(check: FactCheck, similarity: float, relation: Relation | None) -> Match:
    about = {name: getattr(check, name) for name in FIELDS if name != "id"}
    differs = None if relation == "same" else relation
    return Match(check.id, round(similarity, 4), relation == "same", differs=differs, **about)


def as_rows(ids: Iterable[str], matches: Iterable[Sequence[Match]]) -> pa.Table:
    """Return the rows of `eanbs match`. A further column, `post`, has the position of each row's post."""
    rows = [
        {"id": id, "rank": rank, "post": post, **{name: getattr(match, name) for name in SCHEMA.names[2:]}}
        for post, (id, own) in enumerate(zip(ids, matches, strict=True))
        for rank, match in enumerate(own, 1)
    ]
    return pa.Table.from_pylist(rows, SCHEMA.append(pa.field("post", pa.int64())))
