"""Confirm a match with a natural language inference (NLI) model: does the post entail the claim?"""

import logging
import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cached_property, lru_cache
from itertools import chain, pairwise
from typing import Literal, NamedTuple

import numpy as np

from eanbs.encoders.encoder import Encoder
from eanbs.encoders.folder import EncoderFolder
from eanbs.encoders.table import ENTAILMENT
from eanbs.fact_checks.fact_check import FactCheck
from eanbs.fact_checks.ngrams import Ngrams, numbers_in, readable
from eanbs.fact_checks.search import WINDOW
from eanbs.preprocessing.text.words import fold

log = logging.getLogger(__name__)

# `python -m benchmarks.fact_checks thresholds DATA DIR` shows what other values of these two find.
MIN_SIMILARITY = 0.4
MIN_ENTAILMENT = 0.05
_MIN_COVERAGE = 0.8
"""A long post has low similarity, so it is also checked if one passage has this share of the claim's n-grams."""
_MIN_COVERAGE_TO_REVERSE = 0.7
"""A claim may entail an innocent post on its subject too, but those that were tried had at most 0.6 of its n-grams."""
_SENTENCE = re.compile(rf".{{1,{WINDOW // 2}}}?(?:[.!?।؟]+\s+|[。！？]+|$)|.{{1,{WINDOW // 2}}}\s|.{{1,{WINDOW // 2}}}")
"""Matches a sentence, or a piece of a long one."""

Relation = Literal["same", "contradiction", "unstated", "unchecked"]
Pair = tuple[str, str]
"""A premise and a hypothesis."""


class Probabilities(NamedTuple):
    entailment: float
    neutral: float
    contradiction: float


class Confirmer:
    """Runs the NLI model on matches. The model loads lazily, since many feeds never need it."""

    def __init__(self, folder: EncoderFolder) -> None:
        self._folder = folder

    def relations(self, matches: Sequence[tuple[str, FactCheck, float]]) -> list[Relation | None]:
        """Classify each (`readable` post, fact-check, similarity). None means that they are too dissimilar to check."""
        pairs = [
            _premise_and_hypothesis(post, readable(check.claim), similarity) for post, check, similarity in matches
        ]
        answers = self._probabilities(pair for pair in pairs if pair and pair[0] != pair[1])
        relations = [_relation(pair, answers) if pair else None for pair in pairs]
        fallbacks = {
            at: _fallback_pairs(pair, matches[at][1], answers[pair])
            for at, pair in enumerate(pairs)
            if pair and relations[at] in ("contradiction", "unstated")
        }
        answers = self._probabilities(chain.from_iterable(fallbacks.values()))
        for at, tries in fallbacks.items():
            if any(answers[pair].entailment >= 0.5 for pair in tries):
                relations[at] = "same"
        for at, pair in enumerate(pairs):
            if pair and relations[at] == "same" and swaps_a_detail(matches[at][0], *pair, matches[at][1].title):
                relations[at] = "unstated"
        return relations

    @cached_property
    def _encoder(self) -> Encoder | None:
        if ENTAILMENT.name not in self._folder.contents.encoders:
            log.warning("%s cannot confirm matches yet. Run `eanbs index` on it once more.", self._folder.path)
            return None
        return self._folder.encoder(ENTAILMENT.name)

    def _probabilities(self, pairs: Iterable[Pair]) -> dict[Pair, Probabilities]:
        """Run the model on each distinct pair. An index without the model gives no answers."""
        if not (distinct := list(dict.fromkeys(pairs))) or not self._encoder:
            return {}
        odds = np.exp(self._encoder.vectors(distinct, "inference_logits").astype(float))
        return {pair: Probabilities(*each / each.sum()) for pair, each in zip(distinct, odds, strict=True)}


def _relation(pair: Pair, answers: Mapping[Pair, Probabilities]) -> Relation:
    if not (answer := answers.get(pair)):
        return "same" if pair[0] == pair[1] else "unchecked"
    if answer.entailment >= max(MIN_ENTAILMENT, answer.contradiction):
        return "same"
    return "contradiction" if answer.contradiction >= 0.5 else "unstated"


def _fallback_pairs(pair: Pair, check: FactCheck, first: Probabilities) -> list[Pair]:
    """List other pairs whose entailment would confirm a match, since a claim often has details that posts leave out."""
    passage, claim = pair
    tries = []
    if best_passage(passage, claim)[1] >= _MIN_COVERAGE_TO_REVERSE:
        tries.append((claim, passage))
    if check.title.endswith("?") and first.contradiction < 0.1:  # Such a title is the claim in brief, and no verdict.
        tries.append((passage, readable(check.title)))
    return tries


def swaps_a_detail(post: str, passage: str, claim: str, title: str) -> bool:
    """Tell whether a passage has another number or name in place of one of the claim's, which the model often misses.

    A name takes another's place if both follow the same word. On the training posts of CheckThat!, this rejects 4% of
    the right matches, 82% of those with an altered number, and half of those with an altered place.
    """
    check = f"{claim} {title}"
    if numbers_in(claim) - numbers_in(post) and numbers_in(passage) - numbers_in(check):
        return True
    return bool(_words_before_own_names(claim, post) & _words_before_own_names(passage, check))


def _words_before_own_names(text: str, other: str) -> set[str]:
    """Return the lower-case words that precede a name that `other` lacks. Four letters must agree, as names inflect."""
    folded = fold(other)
    pairs = pairwise(re.findall(r"\w+", text))
    return {fold(word) for word, name in pairs if word.islower() and name.istitle() and fold(name)[:4] not in folded}


def _premise_and_hypothesis(post: str, claim: str, similarity: float) -> Pair | None:
    passage, coverage = best_passage(post, claim) if len(post) > WINDOW else (post, 0)
    return (passage, claim) if similarity >= MIN_SIMILARITY or coverage >= _MIN_COVERAGE else None


def best_passage(post: str, claim: str) -> tuple[str, float]:
    """Return the shortest run of sentences that covers the most of a claim's n-grams, and the share covered."""
    wanted, sentences = set(Ngrams.of(claim).hashes.tolist()), _sentences(post)
    shared = [wanted & grams for _, grams in sentences]
    runs = []
    for start in range(len(sentences)):
        text, found = "", set[int]()
        for at in range(start, len(sentences)):
            text, found = text + sentences[at][0], found | shared[at]
            if at > start and len(text) > max(WINDOW, 1.5 * len(claim)):
                break
            runs.append((text.strip(), len(found) / max(len(wanted), 1)))
    return max(runs, key=lambda run: (run[1], -len(run[0])))


@lru_cache(maxsize=1)
def _sentences(post: str) -> list[tuple[str, set[int]]]:
    return [(sentence, set(Ngrams.of(sentence).hashes.tolist())) for sentence in _SENTENCE.findall(post)]
