"""Notice that a post states other facts than a claim that reads alike: a number, a name, the opposite, or less."""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise, product, takewhile

from eanbs.fact_checks.fact_check import FactCheck
from eanbs.fact_checks.words import readable, stems
from eanbs.preprocessing.folding import fold, folded_words
from eanbs.preprocessing.text import UNSPACED

_NEGATIONS = frozenset(
    folded_words(
        "not no never nor cannot cant dont doesnt didnt isnt arent wasnt werent wont hasnt havent hadnt without "
        "wouldnt couldnt shouldnt nobody none nothing neither ما "
        "não nunca jamais nem sem ni sin ne pas aucun aucune sans non nicht kein keine keinen keiner nie niemals "
        "ohne niet geen tidak tak bukan belum tiada değil не нет ні لا لم لن ليس ليست نہیں "
        "नहीं नही मत नाही ਨਹੀਂ இல்லை 不 没 未 沒"
    )
)
_SMALL_NUMBERS = "two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen"
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety hundred"
_NUMBER_WORDS = {word: float(value) for value, word in enumerate(_SMALL_NUMBERS.split(), 2)}
_NUMBER_WORDS |= {word: 10.0 * value for value, word in enumerate(_TENS.split(), 2)}
_NUMBER_WORDS |= {"hundreds": 100.5, "thousands": 1000.5, "millions": 1e6 + 0.5}
_MARKS = ".!?:,。！？，،।"
_SCALES = {
    "k|thousand|mil|mille|ribu|tausend|الف": 1e3,
    "lakh|लाख": 1e5,
    "万": 1e4,
    "m|milh.*|mill[io].*|juta|مليون": 1e6,
}
_SCALES |= {"crore|करोड़": 1e7, "亿": 1e8, "bn|bilh.*|billion.*|milliard.*|مليار": 1e9}
_NUMBER = r"\d+(?:[.,٬\u202f\u00a0]\d+| \d{3}\b)*"
_LETTERS = rf"(?:(?![{UNSPACED}\d_])[\w\u0900-\u0963\u0970-\u0dff'’])+"
_TOKEN = re.compile(rf"{_NUMBER}|[{UNSPACED}]|{_LETTERS}|[{_MARKS}]")
_REACH = 2
_UNITS = {unit[:6] for unit in stems(folded_words("minute hour day week month year dollar euro pound rupee mile"))}
_MAX_WORDS = 1500

_Spot = tuple[str, str, str, str]
"""The keys of the two words before a name, and of the two after it. One that does not matter is empty."""
_WITHIN_A_SENTENCE, _AFTER_IN = ("", "a sentence", "", ""), ("", "a word for in", "", "")
_IN = ("in", "at", "em", "na", "no", "en", "di", "w", "im", "au")


@dataclass(frozen=True)
class _Word:
    written: str
    key: str
    """Two words with the same key count as one, whatever their endings."""
    value: float | None
    is_capitalised: bool
    starts_a_sentence: bool
    is_negation: bool
    clause: int


def differences(post: str, check: FactCheck) -> str:
    """Say how a readable post conflicts with a fact-check's claim. The answer is empty if it does not."""
    said, claimed = _words(post), _words(readable(check.claim))
    passage = _passage(said, claimed)
    known = {word.key for word in _words(readable(f"{check.claim}. {check.title}"))}
    found = [*_numbers(said, passage, claimed), *_names(said, passage, claimed, known), *_negation(passage, claimed)]
    return "; ".join(found or _part(said, claimed))


def _words(text: str) -> list[_Word]:
    tokens = _TOKEN.findall(text)[:_MAX_WORDS]
    folded = [fold(re.sub("['’]s$|^[dl]['’]", "", token)) for token in tokens]
    words, starts, clause = [], True, 0
    for token, plain, stem, after in zip(tokens, folded, stems(folded), [*folded[1:], ""], strict=False):
        if token in _MARKS:
            starts, clause = token not in ",،，", clause + 1
            continue
        value = _value(plain, after)
        key = stem[:6] if value is None else f"{value:g}"
        words.append(_Word(token, key, value, token[0].isupper(), starts, plain in _NEGATIONS, clause))
        starts = False
    return words


def _value(word: str, after: str) -> float | None:
    if word[:1].isdigit() and len(word) < 20:
        whole = re.sub(r"[.,٬\s](?=\d{2,3}[.,\s]\d{3}|\d{3}(?!\d))", "", word).replace(",", ".")
        value = float(whole) if re.fullmatch(r"[0-9]+(\.[0-9]+)?", whole) else None
    else:
        value = _NUMBER_WORDS.get(word)
    return value and value * next((scale for names, scale in _SCALES.items() if re.fullmatch(names, after)), 1)


def _passage(said: Sequence[_Word], claimed: Sequence[_Word]) -> Sequence[_Word]:
    """Find the stretch of a post that has the most of a claim's words."""
    keys, length = {word.key for word in claimed}, 2 * len(claimed) + 10
    stretches = (said[start : start + length] for start in range(0, max(1, len(said) - length + 5), 4))
    return max(stretches, key=lambda stretch: len(keys.intersection(word.key for word in stretch)))


def _numbers(said: Sequence[_Word], passage: Sequence[_Word], claimed: Sequence[_Word]) -> Iterator[str]:
    def others(words: Sequence[_Word], than: Collection[_Word], of_years: bool) -> list[str]:
        values = {word.value for word in than}
        own = (word for word in words if word.value is not None and word.value not in values)
        return [word.written for word in own if bool(re.fullmatch(r"(19|20)\d\d", word.key)) == of_years]

    for one, other in _numbers_in_one_place(passage, claimed):
        yield f"number: {one} against {other}"
        return
    for of_years in (False, True):
        if (ours := others(passage, claimed, of_years)) and (theirs := others(claimed, said, of_years)):
            yield f"number: {ours[0]} against {theirs[0]}"


def _numbers_in_one_place(passage: Sequence[_Word], claimed: Sequence[_Word]) -> Iterator[tuple[str, str]]:
    """Find a number of the claim's in whose place the post has only other numbers, or another unit."""

    def numbers(words: Sequence[_Word]) -> list[tuple[str, _Word, _Word]]:
        around = zip([None, *words], words, [*words[1:], *words[-1:]], strict=False)
        return [(before.key if before else "", word, after) for before, word, after in around if word.value is not None]

    def agree(one: tuple[str, _Word, _Word], other: tuple[str, _Word, _Word]) -> bool:
        units = {one[2].key, other[2].key}
        return one[1].value == other[1].value and not (len(units) == 2 and units <= _UNITS)

    for theirs in numbers(claimed):
        rivals = [
            ours
            for ours in numbers(passage)
            if ours[2].key == theirs[2].key or (ours[0] == theirs[0] and (len(ours[0]) > 3 or ours[2].key in _UNITS))
        ]
        if rivals and not any(agree(ours, theirs) for ours in rivals):
            is_scaled = rivals[0][1].written == theirs[1].written
            one, other = (
                f"{word.written} {after.written}" if is_scaled else word.written
                for _, word, after in (rivals[0], theirs)
            )
            yield one, other


def _names(
    said: Sequence[_Word], passage: Sequence[_Word], claimed: Sequence[_Word], known: Collection[str]
) -> Iterator[str]:
    """A name of the claim's is missing, and the post has one of its own in the same place."""
    missing = list(_unknown_names(claimed, {word.key for word in said}))
    for (ours, our_spots), (theirs, their_spots) in product(_unknown_names(passage, known), missing):
        is_a_lost_place = ours[0].isupper() and _WITHIN_A_SENTENCE in our_spots and _AFTER_IN in their_spots
        is_swapped = bool(our_spots & their_spots - {_WITHIN_A_SENTENCE, _AFTER_IN})
        if (is_swapped or is_a_lost_place) and not _are_one_name(ours, theirs):
            yield f"name: {ours} against {theirs}"
            return


def _are_one_name(one: str, other: str) -> bool:
    """Tell a name with another ending, or its initials."""
    short, long = sorted((fold(one), fold(other)), key=len)
    initials = "".join(word[0] for word in long.split())
    return short.replace(" ", "") in initials or (
        len(short) > 4 and short.replace(" ", "")[:-1] in long.replace(" ", "")
    )


def _unknown_names(words: Sequence[_Word], known: Collection[str]) -> Iterator[tuple[str, set[_Spot]]]:
    """Yield each run of unknown words that may be a name, with the neighbours by which its place is known.

    A capitalised name needs one neighbour. Without capitals, any few words may be a name, and need three.
    """
    keys, at = ["", "", *(word.key for word in words), "", ""], 2
    tell_names = 2 * sum(word.is_capitalised for word in words) <= len(words) or len(words) < 8
    for is_unknown, group in groupby(words, lambda word: word.key not in known and _may_be_a_name(word)):
        run = list(group)
        (far_before, before), (after, far_after) = keys[at - 2 : at], keys[at + len(run) : at + len(run) + 2]
        at += len(run)
        if not is_unknown or len(run) > 4:
            continue
        spots = {(far_before, before, after, ""), ("", before, after, far_after)}
        if run[0].is_capitalised and tell_names and run[0].starts_a_sentence:
            spots.add(("", ".", after, far_after))
        elif run[0].is_capitalised and tell_names:
            spots |= {_WITHIN_A_SENTENCE, ("", before, "", ""), ("", "", after, "")}
            spots |= {_AFTER_IN} if before in _IN else set()
        yield " ".join(word.written for word in run), set(filter(any, spots))


def _may_be_a_name(word: _Word) -> bool:
    has_no_case = word.written.lower() == word.written.upper()
    return (word.is_capitalised or has_no_case) and word.value is None and not word.is_negation


def _part(said: Sequence[_Word], claimed: Sequence[_Word]) -> Iterator[str]:
    """The post repeats how the claim starts, but not how it ends. That may be all that the rating is about."""
    ours, theirs = {word.key for word in said}, [word for word in claimed if len(word.key.encode()) > 3 or word.value]
    end = list(takewhile(lambda word: word.key not in ours, reversed(theirs)))[::-1]
    start = theirs[: len(theirs) - len(end)]
    if len(end) >= max(2, len(theirs) / 4) and sum(word.key in ours for word in start) >= 0.8 * len(start) > 0:
        yield f"part: the post lacks “{' '.join(word.written for word in end[:6])}”"


def _negation(passage: Sequence[_Word], claimed: Sequence[_Word]) -> Iterator[str]:
    """One of the two denies words that the other has without any denial nearby."""

    def denied(words: Sequence[_Word], reach: int) -> dict[str, str]:
        marks = [(at, word) for at, word in enumerate(words) if word.is_negation]
        around = ((each, mark) for at, mark in marks for each in words[max(0, at - reach) : at + reach + 1])
        near = ((each, mark.written) for each, mark in around if each.clause == mark.clause)
        return {
            word.key: mark
            for word, mark in near
            if not word.is_negation and (len(word.key) > 3 or not word.key.isascii())
        }

    for name, one, other in (("post", passage, claimed), ("claim", claimed, passage)):
        side_by_side = {(first.key, second.key) for first, second in pairwise(other)}
        for before, word, after in zip(one, one[1:], one[2:], strict=False):
            if word.is_negation and (before.key, after.key) in side_by_side:
                yield f"negation: only the {name} says “{word.written}”"
                return
        plainly_said = {word.key for word in other}.difference(denied(other, 3 * _REACH))
        marks = denied(one, _REACH)
        if len(shared := [key for key in marks if key in plainly_said]) >= min(2, max(1, len(marks))):
            yield f"negation: only the {name} says “{marks[shared[0]]}”"
            return
