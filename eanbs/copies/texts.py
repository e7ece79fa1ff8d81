"""Decide whether two texts make one claim. Curation, the desk and the check of a table's fit all use these rules."""

import re
import unicodedata
from collections.abc import Sequence
from functools import lru_cache

import xxhash

from eanbs.copies.minhash import SHINGLE, signatures
from eanbs.preprocessing.text.cleaning import Cleaning, clean, replace_mentions

MIN_BYTES = 24
"""About five words, or eight Chinese characters. People write shorter texts alike by chance."""

_MIN_SHARED_RUNS = 0.7
_OWN_PASSAGE = 14
"""Consecutive unshared shingles that make a passage: about two words. One OCR error changes six shingles."""


def normalised_text(text: str, cleaning: Cleaning = "light") -> str:
    """Normalise a text by removing what reposting changes: links, mentions, case, punctuation and repost markers."""
    text = replace_mentions(unicodedata.normalize("NFKC", clean(text, cleaning)).casefold(), " ", cleaning)
    return re.sub(r"\b(?:rt|mt|via)\b|转发微博|[\W_]+", "", text)


def wording(text: str, cleaning: Cleaning = "light") -> str:
    """Return a text's `normalised_text`, or an empty string if that is too short to be evidence of copying."""
    words = normalised_text(text, cleaning)
    return words if len(words.encode()) >= MIN_BYTES else ""


def short_text(text: str, cleaning: Cleaning = "light") -> str | None:
    """Return the exact-match key of a text that is too short to have a `wording`, or else None."""
    words = normalised_text(text, cleaning)
    return (words or clean(text, cleaning)) if len(words.encode()) < MIN_BYTES else None


def wordings(text: str, picture_words: str) -> list[str]:
    """Return the wordings of a post's caption and OCR text. They are separate, since a repost changes the caption."""
    return [each for each in dict.fromkeys((wording(text), picture_words and wording(picture_words))) if each]


def differ_in_content(one: str, other: str) -> bool:
    """Tell whether two pictures' OCR texts differ, by shingle containment, since one may be truncated."""
    if not one or not other:
        return False
    shorter, longer = sorted((_runs(words) for words in (one, other)), key=len)
    return len(shorter & longer) < _MIN_SHARED_RUNS * len(shorter)


def have_distinct_passages(one: str, other: str) -> bool:
    """Tell whether each of two OCR texts has a passage that the other lacks, as two chats in one app do."""
    # Digits are dropped, since a clock or a count may move.
    letters = [re.sub(r"\d", "", normalised_text(words)).encode() for words in (one, other)]
    return _has_own_passage(*letters) and _has_own_passage(*reversed(letters))


def captions_differ(one: str, other: str) -> bool:
    """Tell whether two captions of one screenshot differ. Short ones must be equal."""
    return (
        differ_in_content(one, other)
        if wording(one) and wording(other)
        else normalised_text(one) != normalised_text(other)
    )


def _has_own_passage(one: bytes, other: bytes) -> bool:
    is_own = bytes(one[start : start + SHINGLE] not in other for start in range(len(one) - SHINGLE + 1))
    return b"\1" * _OWN_PASSAGE in is_own


@lru_cache(maxsize=1024)
def _runs(words: str) -> set[bytes]:
    text = normalised_text(words).encode()
    return {text[start : start + SHINGLE] for start in range(len(text) - SHINGLE + 1)}


def claim_hashes(texts: Sequence[str], pictures: Sequence[str | None]) -> list[bytes]:
    """Return each post's MinHash bands, and twice the hash of its picture's file or of a text too short for MinHash.

    A post repeats a claim if earlier posts had two of these hashes, so that near-duplicates count once.
    """
    wordings = list(map(wording, texts))
    signed = iter(signatures(list(filter(None, wordings))))
    hashes = []
    for text, words, picture in zip(texts, wordings, pictures, strict=True):
        whole = picture or ("" if words else normalised_text(text) or text)
        hashes.append(
            (next(signed).tobytes() if words else b"") + (2 * xxhash.xxh3_64_digest(whole.encode()) if whole else b"")
        )
    return hashes
