"""Match a source's posts into a file, as a batch job like scoring."""

import logging
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from eanbs.config import Quality, Source
from eanbs.errors import EanbsError
from eanbs.fact_checks.index import TABLE, Description
from eanbs.fact_checks.matching import COEFFICIENTS, Matcher
from eanbs.files import replacing
from eanbs.hashing import hash_file
from eanbs.post import ImageContent, Post, batched, first_usable
from eanbs.preprocessing.image_bytes import reading
from eanbs.preprocessing.images import CORES, with_decoded
from eanbs.preprocessing.picture_words import WordReader, stored_models, with_words
from eanbs.preprocessing.quality import QualityFilter
from eanbs.preprocessing.wordiness import is_mostly_words
from eanbs.scoring.outputs import columns_at, writer_for
from eanbs.scoring.parts import parts_of
from eanbs.scoring.resuming import fill_parts
from eanbs.sources.locations import locate
from eanbs.sources.reader import Reader
from eanbs.sources.snapshot import take_snapshot

log = logging.getLogger(__name__)

SCHEMA = pa.schema(
    {
        "id": pa.string(),
        "rank": pa.int64(),
        "fact_check": pa.string(),
        "similarity": pa.float64(),
        "same_claim": pa.bool_(),
        "rating": pa.string(),
        "url": pa.string(),
    }
)
DEFAULT_FILTER = QualityFilter(Quality().min_side)

_loading = threading.Lock()


def match_file(
    source: Source, index: Path, destination: str, scheduler: str | None = None, reads_words: bool = True
) -> int:
    """Write up to five rows for each post, in order, and return the number of posts that have `same_claim`."""
    out, reader = locate(destination), Reader(source, Path(), ("text", "id", "image"))
    if reader.would_read(out):
        raise EanbsError(f"{out} is the input, or lies among its tables. Choose another --out.")
    _require_replaceable(out)
    Description.load(index)
    job = _MatchChunk(index.resolve(), _version(index), reads_words)
    flagged = 0
    with take_snapshot(reader) as posts:
        posts.survey.require_right_image_root()
        posts.survey.warn()
        with parts_of(out) as parts:
            names = fill_parts(posts, job, parts, scheduler)

            def tables() -> Iterator[pa.Table]:
                nonlocal flagged
                for table in map(parts.read, names):
                    flagged += len(table.filter(pc.field("same_claim") & (pc.field("rank") == 1)))
                    yield table

            _require_replaceable(out)
            with replacing(out, parts.draft()) as draft, draft.open("wb") as file:
                writer_for(out)(tables(), file)
    log.info("Wrote %s: %s of %s posts seem to make a claim that was checked.", out, f"{flagged:,}", f"{len(posts):,}")
    return flagged


def _require_replaceable(out: Path) -> None:
    if columns_at(out) not in (None, set(SCHEMA.names)):
        raise EanbsError(f"{out} exists, and holds more than matches. Move it away, or choose another --out.")


def _version(index: Path) -> str:
    return " ".join(hash_file(path) for path in (index / TABLE, COEFFICIENTS))


@dataclass(frozen=True)
class _MatchChunk:
    index: Path
    version: str
    reads_words: bool

    def __call__(self, chunk: list[Post], on_post: Callable[[], object] = lambda: None) -> pa.Table:
        with _loading:
            matcher, word_reader = _load(self)

        @lru_cache(maxsize=len(chunk))
        def words_in(file: ImageContent) -> str:
            with reading(file) as content:  # type: ignore[arg-type]
                is_wordy = with_decoded(content, lambda image: is_mostly_words(DEFAULT_FILTER.check(image)))
                return word_reader.read_wordy(content) if is_wordy else ""

        def whole_text(post: Post) -> str:
            words = first_usable(post.images, words_in) if self.reads_words else None
            return with_words(post.text, words if isinstance(words, str) else "")

        rows = []
        with ThreadPoolExecutor(CORES) as pool:
            for posts in batched(chunk, 256):
                for post, matches in zip(posts, matcher.match(list(pool.map(whole_text, posts))), strict=True):
                    for rank, match in enumerate(matches, 1):
                        check = match.check
                        rows.append(
                            (post.id, rank, check.id, match.similarity, match.same_claim, check.rating, check.url)
                        )
                    on_post()
        return pa.Table.from_pylist([dict(zip(SCHEMA.names, row, strict=True)) for row in rows], SCHEMA)


@lru_cache(maxsize=1)
def _load(job: _MatchChunk) -> tuple[Matcher, WordReader]:
    matcher = Matcher(job.index)
    if _version(job.index) != job.version:
        raise EanbsError(f"{job.index} is not the index that this job started with. Run the job again.")
    return matcher, WordReader(stored_models(job.index))
