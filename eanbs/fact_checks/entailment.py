"""Confirm a match with a natural language inference (NLI) model: does the post entail the claim?"""

import logging
import re
from collections.abc import Sequence
from functools import cached_property, lru_cache
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from eanbs.encoders.encoder import Encoder, runners_for
from eanbs.encoders.folder import EncoderFolder
from eanbs.encoders.table import ENTAILMENT
from eanbs.fact_checks.search import WINDOW
from eanbs.fact_checks.words import Grams
from eanbs.preprocessing.text.tokens import TokenFormat
from eanbs.storage.cache import Cache

log = logging.getLogger(__name__)

# `python -m benchmarks.fact_checks DATA DIR thresholds` shows what other values of these two find.
MIN_SIMILARITY = 0.4
MIN_ENTAILMENT = 0.05
_MIN_COVERAGE = 0.8
"""A long post has low similarity, so it is also checked if one passage has this share of the claim's n-grams."""
_SENTENCE = re.compile(rf".{{1,{WINDOW // 2}}}?(?:[.!?।؟]+\s+|[。！？]+|$)|.{{1,{WINDOW // 2}}}\s|.{{1,{WINDOW // 2}}}")
"""Matches a sentence, or a piece of a long one."""

Relation = Literal["same", "contradiction", "unstated", "unchecked"]


class Confirmer:
    """Runs the NLI model on matches. The model loads lazily, since many feeds never need it."""

    def __init__(self, folder: EncoderFolder, cache: Cache) -> None:
        self._folder, self._cache = folder, cache

    def relations(self, matches: Sequence[tuple[str, str, float]]) -> list[Relation | None]:
        """Classify each (`readable` post, claim, similarity). None means that the pair is too dissimilar to check."""
        pairs = [_premise_and_hypothesis(*match) for match in matches]
        asked = [pair for pair in dict.fromkeys(pairs) if pair and pair[0] != pair[1]]
        answers: dict[tuple[str, str], Relation] = dict.fromkeys(asked, "unchecked")
        if asked and self._encoder:
            answers.update(zip(asked, map(_relation, self._infer(self._encoder, asked)), strict=True))
        return [answers.get(pair, "same") if pair else None for pair in pairs]

    @cached_property
    def _encoder(self) -> Encoder | None:
        if ENTAILMENT.name not in self._folder.contents.encoders:
            log.warning("%s cannot confirm matches yet. Run `eanbs index` on it once more.", self._folder.path)
            return None
        return self._folder.load([ENTAILMENT.name], "cpu", "auto", self._cache).by_name[ENTAILMENT.name]

    def _infer(self, encoder: Encoder, pairs: Sequence[tuple[str, str]]) -> NDArray[np.float64]:  # → (pairs, 3)
        """Return the probabilities of entailment, neutral and contradiction."""
        format = encoder.format
        assert isinstance(format, TokenFormat)
        tokenizer, by_key = encoder.preprocessor.tokenizer(format), {ascii(pair): pair for pair in pairs}
        outputs = {key: known for key in by_key if (known := encoder.known(key))}
        new = {key: format.inputs(tokenizer, [pair]) for key, pair in by_key.items() if key not in outputs}
        with runners_for(encoder.device) as runners:
            outputs.update(encoder.encode(new, runners))
        odds = np.exp(np.array([outputs[key]["inference_logits"] for key in by_key], float))
        return odds / odds.sum(1, keepdims=True)


def _relation(probabilities: NDArray[np.float64]) -> Relation:
    entailment, _, contradiction = probabilities
    if entailment >= max(MIN_ENTAILMENT, contradiction):
        return "same"
    return "contradiction" if contradiction >= 0.5 else "unstated"


def _premise_and_hypothesis(post: str, claim: str, similarity: float) -> tuple[str, str] | None:
    passage, coverage = best_passage(post, claim) if len(post) > WINDOW else (post, 0)
    return (passage, claim) if similarity >= MIN_SIMILARITY or coverage >= _MIN_COVERAGE else None


def best_passage(post: str, claim: str) -> tuple[str, float]:
    """Return the shortest run of sentences that covers the most of a claim's n-grams, and the share covered."""
    wanted, sentences = set(Grams.of(claim).hashes.tolist()), _sentences(post)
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
    return [(sentence, set(Grams.of(sentence).hashes.tolist())) for sentence in _SENTENCE.findall(post)]
