"""Histograms of posts' inputs. A bundle stores them, so that drift can be measured without its posts."""

import unicodedata
from bisect import bisect
from collections import Counter
from collections.abc import Iterable

from eanbs.post import case_of
from eanbs.preprocessing.text.cleaning import clean

PROFILE_POSTS = 20_000
"""More posts would not change a profile."""
_LENGTHS = (0, 20, 50, 100, 200, 400)


def profile(posts: Iterable[tuple[str, bool]]) -> dict[str, dict[str, int]]:
    """Count the posts by modality, length and script, given each one's text and whether it has a usable image."""
    counts: dict[str, Counter[str]] = {"modalities": Counter(), "text_length": Counter(), "script": Counter()}
    for raw, has_image in posts:
        text = clean(raw)
        counts["modalities"][case_of(bool(text), has_image) or "none"] += 1
        if text:
            counts["text_length"][f"from {_LENGTHS[bisect(_LENGTHS, len(text)) - 1]}"] += 1
            scripts = Counter(unicodedata.name(char, "").partition(" ")[0] for char in text[:200] if char.isalpha())
            counts["script"][scripts.most_common(1)[0][0].lower() if scripts else "none"] += 1
    return {name: dict(sorted(each.items())) for name, each in counts.items()}
