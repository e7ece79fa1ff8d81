"""Express `clean` as `tokenizers` normalisers, so a bundle's tokenizer takes raw text in any programming language.

They are a no-op on cleaned text. Only `clean` repairs mojibake, rarer HTML entities and some stylised letters.
"""

import json
from pathlib import Path

from eanbs.preprocessing.text import repair
from eanbs.preprocessing.text.cleaning import FULL_LINK, LINK_WITHOUT_SCHEME, Cleaning, clean

_ENTITIES = {"(?:amp;)+": "&", "lt;": "<", "gt;": ">", "quot;": '"', "(?:apos|#0?39|#x27);": "'", "nbsp;": " "}


def prepend_cleaning(tokenizer_file: Path, cleaning: Cleaning, lower_case: bool) -> None:
    steps = [
        _replace(r"\\[nr]", " "),
        *(_replace(f"&{name}", character) for name, character in _ENTITIES.items()),
        *(_replace(each.pattern, "") for each in (repair.INVISIBLE, repair.STRIKE_OR_UNDERLINE)),
        {"type": "NFKC"},
        _replace(f"(?i){repair.BLOCK_TAG.pattern}", " "),
        _replace(f"(?i){repair.INLINE_TAG.pattern}", ""),
        _replace("[\\p{Cc}\ufffd]", " "),
        _replace(f"(?i){FULL_LINK.pattern}", " "),
        _replace(LINK_WITHOUT_SCHEME.pattern, " "),
    ]
    if cleaning == "paper":
        steps += [_replace(r"[^\p{L}\p{M}]", " "), _replace(r"(?<!\S)\p{Latin}\S?(?!\S)", "")]
    steps += [_replace(r"\s+", " "), _replace(r"\A | \z", "")]
    steps += [{"type": "Lowercase"}] if lower_case else []
    settings = json.loads(tokenizer_file.read_bytes())
    settings["normalizer"] = {"type": "Sequence", "normalizers": [*steps, *filter(None, [settings["normalizer"]])]}
    for token in settings["added_tokens"]:
        # The normalisers also run on these. RoBERTa's <s> would become an empty token, on which `tokenizers` panics.
        token["normalized"] &= clean(token["content"], cleaning) == token["content"]
    tokenizer_file.write_text(json.dumps(settings, ensure_ascii=False), encoding="utf-8")


def _replace(pattern: str, content: str) -> dict[str, object]:
    return {"type": "Replace", "pattern": {"Regex": pattern}, "content": content}
