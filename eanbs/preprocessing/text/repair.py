"""Recover the visible text from markup, double encoding (mojibake) and Unicode obfuscation."""

import html
import re
import unicodedata
from itertools import chain

import ftfy

_ROUNDS = 3
"""Encodings can nest, as when an HTML entity encodes a tag or an invisible character."""

_PYTHON_BYTES = re.compile(r"""b(['"])(.*)\1""", re.DOTALL)
_ESCAPE = re.compile(r"\\(?:[nr]|u([0-9a-fA-F]{4})|x([89a-f][0-9a-f]))")
_ENTITY = re.compile(r"&#?\w{1,10};")
# An attribute must have a value, so that "a<b and c>d" stays as it is.
_ATTRIBUTES = r"""(?:\s+[\w:-]+=(?:"[^"<]*"|'[^'<]*'|[^\s"'<>]+))*\s*/?>"""
BLOCK_TAG = re.compile(
    rf"</?(?:p|br|hr|div|li|ul|ol|h[1-6]|blockquote|pre|img|t[dhr]|table|tbody|html|body){_ATTRIBUTES}", re.IGNORECASE
)
INLINE_TAG = re.compile(
    rf"</?(?:a|span|b|i|u|s|em|strong|del|ins|code|font|small|mark|su[bp]|wbr|tg-\w+){_ATTRIBUTES}", re.IGNORECASE
)

INVISIBLE = re.compile(
    "[\u00ad\u034f\u061c\u115f\u1160\u17b4\u17b5\u180b-\u180f\u200b-\u200f\u202a-\u202e\u2060-\u206f\u3164"
    "\ufe00-\ufe0f\ufeff\uffa0\U0001d173-\U0001d17a\U000e0000-\U000e0fff]"
)
"""Unicode's default ignorable code points, which are not rendered."""
STRIKE_OR_UNDERLINE = re.compile("[\u0305\u0332-\u0338]")


def _styled_letters() -> dict[int, str]:
    """Map the small capitals and the letters in filled boxes, which NFKC leaves alone, to plain letters."""
    letters = {0x2800: " "}  # This is the blank Braille cell.
    for point in chain(range(0x250, 0x2B0), range(0x1D00, 0x1D23), (0xA730, 0xA731, 0xA7AF), range(0x1F150, 0x1F18A)):
        name = unicodedata.name(chr(point), "")
        if match := re.fullmatch(r"LATIN LETTER SMALL CAPITAL (\w)", name):
            letters[point] = match[1].lower()
        elif match := re.fullmatch(r"NEGATIVE \w+ LATIN CAPITAL LETTER (\w)", name):
            letters[point] = match[1]
    return letters


_STYLED_LETTERS = _styled_letters()


def repair(text: str) -> str:
    if (literal := _PYTHON_BYTES.fullmatch(text)) and "\\x" in text:
        text = literal[2]
    for _ in range(_ROUNDS):
        before = text
        text = _undo_disguises(_undo_encodings(text))
        text = unescape(INLINE_TAG.sub("", BLOCK_TAG.sub(" ", text)))
        if text == before:
            break
    return text


def _undo_encodings(text: str) -> str:
    """Undo escapes that were left as text, such as twarc's `\\n`, and UTF-8 that was read as another encoding."""
    text = _ESCAPE.sub(lambda match: chr(int(code, 16)) if (code := match[1] or match[2]) else " ", text)
    return text if text.isascii() else ftfy.fix_encoding(ftfy.fixes.fix_surrogates(text))


def _undo_disguises(text: str) -> str:
    if text.isascii():
        return text
    text = STRIKE_OR_UNDERLINE.sub("", INVISIBLE.sub("", text))
    return unicodedata.normalize("NFKC", text.translate(_STYLED_LETTERS))


def unescape(text: str) -> str:
    # Only whole entities count: html.unescape alone would also rewrite the "&not" in "this&nothing".
    return _ENTITY.sub(lambda match: html.unescape(match[0]), text)
