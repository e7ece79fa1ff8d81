"""Rank a post's candidate fact-checks, and say how likely each is to be about its claim."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from eanbs.fact_checks.index import load_table, open_index
from eanbs.fact_checks.reading import FactCheck
from eanbs.fact_checks.search import MEASURES, Candidates, Search
from eanbs.fact_checks.words import readable
from eanbs.post import batched

TOP = 5
COEFFICIENTS = Path(__file__).with_name("coefficients.json")


class Coefficients(BaseModel):
    """`python -m benchmarks.fact_checks DATA DIR fit` writes these."""

    weights: dict[str, float]
    """A candidate's score is the sum of its measures with these weights."""
    usual_background: float
    """The usual score of a post's fifth candidate. A small index has few rivals, and this stands in for them."""
    calibration: list[float]
    """The logistic regression on the columns of `evidence`."""
    same_claim_from: float

    def rank(self, candidates: Candidates) -> tuple[NDArray[np.int64], NDArray[np.float64]]:
        """Return the best candidates' rows and scores, the best first."""
        scores = candidates.measures @ [self.weights[name] for name in MEASURES]
        order = np.argsort(-scores, kind="stable")[:TOP]
        return candidates.rows[order], scores[order]

    def evidence(self, scores: NDArray[np.float64]) -> NDArray[np.float64]:
        """Give each ranked score its lead over the fifth and its gap to the first.

        The second would be a poor rival, since several publishers may check one claim.
        """
        background = max(scores[-1], self.usual_background) if len(scores) == TOP else self.usual_background
        return np.column_stack([scores, scores - background, scores - scores[0], np.ones_like(scores)])

    def similarities(self, scores: NDArray[np.float64]) -> NDArray[np.float64]:
        return 1 / (1 + np.exp(-self.evidence(scores) @ self.calibration))


@dataclass(frozen=True)
class Match:
    check: FactCheck
    similarity: float
    same_claim: bool


class Matcher:
    def __init__(self, folder: Path) -> None:
        self.encoders = open_index(folder)
        self._checks, vectors = load_table(folder)
        self._search, self._encoder = Search(self._checks, vectors), self.encoders.text_encoder()
        self._coefficients = Coefficients.model_validate_json(COEFFICIENTS.read_bytes())

    def match(self, texts: Sequence[str]) -> list[list[Match]]:
        """Return up to five fact-checks for each text, the best first. A text with nothing to read gets none."""
        prepared = list(map(readable, texts))
        matches: dict[str, list[Match]] = {"": []}
        for batch in batched(filter(None, dict.fromkeys(prepared)), 128):
            found = self._search.candidates(batch, self._encoder.unit_vectors(batch))
            matches.update(zip(batch, map(self._best, found), strict=True))
        return [matches[text] for text in prepared]

    def _best(self, candidates: Candidates) -> list[Match]:
        rows, scores = self._coefficients.rank(candidates)
        return [
            Match(self._checks[row], round(similarity, 4), similarity >= self._coefficients.same_claim_from)
            for row, similarity in zip(rows, self._coefficients.similarities(scores).tolist(), strict=True)
        ]
