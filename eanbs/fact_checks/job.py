"""Match a source's posts into a file, as a batch job like scoring."""

import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from eanbs.cache import MemoryCache
from eanbs.config import Source
from eanbs.errors import EanbsError
from eanbs.fact_checks.index import TABLE, open_index
from eanbs.fact_checks.matching import COEFFICIENTS, Matcher
from eanbs.hashing import hash_file
from eanbs.jobs.frame import Tables, once_per_process, posts_for, run_job
from eanbs.jobs.output import Output
from eanbs.media.examiner import Examiner, Look
from eanbs.post import Post, batched, first_usable
from eanbs.preprocessing.images import CORES
from eanbs.preprocessing.picture_words import with_words
from eanbs.scoring.scorer import Scorer
from eanbs.sources.locations import locate
from eanbs.sources.reader import FOR_FEED, Reader
from eanbs.sources.snapshot import Snapshot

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


def match_file(source: Source, index: Path, destination: str, scheduler: str | None = None) -> int:
    """Write up to five rows for each post, in order, and return the number of posts that have `same_claim`."""
    out = locate(destination)
    open_index(index)  # It refuses a bad index before any work.
    with posts_for(Reader(source, Path(), FOR_FEED), _output(out)) as posts:
        return match_snapshot(posts, index, out, scheduler)


def match_snapshot(
    posts: Snapshot, index: Path, out: Path, scheduler: str | None = None, scorer: Scorer | None = None
) -> int:
    """A `scorer` is one that has scored these posts. What it has read in their pictures is then used again."""
    flagged = 0

    def counted(read: Callable[[], Tables]) -> Tables:
        nonlocal flagged
        for table in read():
            flagged += len(table.filter(pc.field("same_claim") & (pc.field("rank") == 1)))
            yield table

    run_job(_MatchChunk(index.resolve(), _version(index), scorer), posts, _output(out), scheduler, counted)
    log.info("Wrote %s: %s of %s posts seem to make a claim that was checked.", out, f"{flagged:,}", f"{len(posts):,}")
    return flagged


def _output(path: Path) -> Output:
    return Output(path, "matches", frozenset(SCHEMA.names), frozenset(SCHEMA.names))


def _version(index: Path) -> str:
    return " ".join(hash_file(path) for path in (index / TABLE, COEFFICIENTS))


@dataclass(frozen=True)
class _MatchChunk:
    index: Path
    version: str
    scorer: Scorer | None

    def __call__(self, chunk: list[Post], on_post: Callable[[], object] = lambda: None) -> pa.Table:
        matcher, examiner = _load(self)

        def whole_text(post: Post) -> str:
            looks = (first_usable([image], examiner.look) for image in post.images)
            return with_words(post.text, *(look.words for look in looks if isinstance(look, Look)))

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


@once_per_process
def _load(job: _MatchChunk) -> tuple[Matcher, Examiner]:
    matcher = Matcher(job.index)
    if _version(job.index) != job.version:
        raise EanbsError(f"{job.index} is not the index that this job started with. Run the job again.")
    if job.scorer and (detector := job.scorer.detector()).manifest.knows_familiarity:  # An older one reads no words.
        return matcher, detector.examiner
    return matcher, Examiner.of(matcher.encoders, MemoryCache(), takes_stills=False)
