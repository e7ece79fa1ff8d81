"""Read a text file's lines, whatever its compression and its encoding."""

import io
import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import BinaryIO

import chardet
import pyarrow as pa

from eanbs.errors import EanbsError, Option

MAX_LINE = 10_000_000
"""The maximum characters in a row."""
MAX_COMPRESSED = 8 * 2**30
MAX_EXPANSION = 200
"""The decompression bomb limit: a file may expand by this factor, or to `ALWAYS_UNPACKED` bytes if that is more."""
ALWAYS_UNPACKED = 2**30

COMPRESSIONS = {".gz": "gzip", ".zst": "zstd", ".bz2": "bz2"}
_BLOCK = 2**20
_SAMPLE = 100_000

say_once = lru_cache(logging.getLogger(__name__).warning)
"""Logs each warning once, since a table may be read several times."""


def format_suffix(path: Path) -> str:
    """Return the suffix that names a file's format, which for `posts.jsonl.gz` is `.jsonl`."""
    is_compressed = path.suffix.lower() in COMPRESSIONS
    return (Path(path.stem) if is_compressed else path).suffix.lower()


@contextmanager
def open_text(path: Path, encoding: str | None) -> Iterator[io.TextIOWrapper]:
    """Open a file as text, without newline translation. A byte that is invalid in the encoding is an error."""
    sample = _sample(path)  # This also rejects a decompression bomb.
    if not encoding and not (encoding := _detect_encoding(sample)).lower().startswith("utf"):
        say_once(f"{path} is read as {encoding}. If its accents look wrong, name its {Option('encoding')}.")
    try:
        with _open_bytes(path) as raw, io.TextIOWrapper(raw, encoding, newline="") as file:
            yield file
    except UnicodeError as error:
        raise EanbsError(
            f"{path} has bytes that are not {encoding}. ", "Save it as UTF-8, or name its ", Option("encoding"), "."
        ) from error
    except LookupError as error:
        if type(error) is not LookupError:
            raise
        raise EanbsError(f"There is no encoding {encoding!r}. Try utf-8, utf-16, cp1252 or gbk.") from error


def read_lines(path: Path, encoding: str | None) -> Iterator[str]:
    """Yield a file's lines with their line breaks.

    If the first line ends in a line feed, a lone carriage return is a stray character and becomes a space.
    """
    with open_text(path, encoding) as file:
        ends_in_feed, start, number = False, "", 1
        for piece in iter(lambda: file.readline(MAX_LINE), ""):
            line = start + piece
            if len(line) >= MAX_LINE:
                raise EanbsError(f"Line {number} of {path} is over the limit of {MAX_LINE:,} characters.")
            if number == 1:
                line, ends_in_feed = line.removeprefix("\ufeff"), line.endswith("\n")
            if ends_in_feed and line.endswith("\r"):
                start = f"{line[:-1]} "
                continue
            # Some programs on Windows end each line in two carriage returns and a feed.
            yield start[:-1] + piece if start and piece == "\r\n" else line
            start, number = "", number + 1
        if start:
            yield start[:-1]


@contextmanager
def _open_bytes(path: Path) -> Iterator[BinaryIO]:
    compression = COMPRESSIONS.get(path.suffix.lower())
    with path.open("rb") as raw:
        if not compression:
            yield raw
            return
        try:
            yield io.BufferedReader(pa.CompressedInputStream(raw, compression), _BLOCK)
        except (OSError, pa.ArrowException) as error:
            raise EanbsError(f"Cannot unpack {path} ({error}). Copy it again, or unpack it yourself.") from error


def _sample(path: Path) -> bytes:
    """Return a file's first lines that are not ASCII, since only those tell the encoding."""
    size, is_compressed = path.stat().st_size, path.suffix.lower() in COMPRESSIONS
    if is_compressed and size > MAX_COMPRESSED:
        raise EanbsError(f"{path} is over the limit of {MAX_COMPRESSED >> 30} GiB for a compressed file. Split it.")
    with _open_bytes(path) as raw:
        sample, unpacked = b"", 0
        while block := raw.read(_BLOCK):
            if not unpacked and b"\0" in block[:100]:
                sample = block[:_SAMPLE]  # UTF-16 has no ASCII lines to leave out.
            elif len(sample) < _SAMPLE and not block.isascii():
                sample += b"".join(line for line in block.splitlines(keepends=True) if not line.isascii())
            unpacked += len(block)
            if is_compressed and unpacked > max(ALWAYS_UNPACKED, MAX_EXPANSION * size):
                raise EanbsError(
                    f"{path} unpacks to over {MAX_EXPANSION} times its size. Unpack it yourself, if you trust it."
                )
            if len(sample) >= _SAMPLE and not is_compressed:
                break
    return sample


def _detect_encoding(sample: bytes) -> str:
    # One damaged byte must be an error, and not a reason to read good UTF-8 as something else.
    as_utf8 = sample.decode(errors="replace")
    damaged = as_utf8.count("\ufffd")
    whole = len(as_utf8) - len(as_utf8.encode("ascii", "ignore")) - damaged
    if whole >= damaged and b"\0" not in sample[:100]:
        return "utf-8"
    guess = chardet.detect(sample, encoding_era=chardet.EncodingEra.MODERN_WEB, prefer_superset=True)
    return guess["encoding"] or "utf-8"
