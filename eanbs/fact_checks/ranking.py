"""Rank a post's candidate fact-checks, and say how likely each is to be about its claim."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from eanbs.fact_checks.search import MEASURES, Candidates

TOP = 5
COEFFICIENTS = Path(__file__).with_name("coefficients.json")

_RIVAL = 14
_COMPARED = [
    MEASURES.index(f"{kind}_{name}") for kind in ("letters", "words") for name in ("cosine_of_claim", "cosine")
]
COLUMNS = (*MEASURES, *(f"{MEASURES[column]}_over_the_best" for column in _COMPARED))
EVIDENCE = (*MEASURES, "lead", "one")


def columns_of(candidates: Candidates) -> NDArray[np.float64]:
    """Return the ranking features. Cosines are also given relative to the highest, since a long post's are low."""
    cosines = candidates.measures[:, _COMPARED]
    return np.hstack([candidates.measures, cosines / cosines.max(axis=0, initial=0.1)])


class Coefficients(BaseModel):
    """`python -m benchmarks.fact_checks fit DATA DIR` writes these."""

    weights: dict[str, float]
    """A candidate's score is the sum of its `COLUMNS` with these weights."""
    calibration: dict[str, float]
    """The coefficients of a logistic regression on its `EVIDENCE`."""
    usual_rival: float
    """The typical `rival` score in a large index. It is a floor, since a small index may have no close rivals."""

    def rank(self, candidates: Candidates) -> NDArray[np.int64]:
        """Return the positions of the best candidates, the best first."""
        return np.argsort(-self._scores(candidates), kind="stable")[:TOP]

    def evidence(self, candidates: Candidates) -> NDArray[np.float64]:
        """Return the calibration features: each candidate's measures, its margin over the `rival`, and a constant."""
        lead = self._scores(candidates) - max(self.rival(candidates), self.usual_rival)
        return np.column_stack([candidates.measures, lead, np.ones_like(lead)])

    def similarities(self, candidates: Candidates) -> NDArray[np.float64]:
        return 1 / (1 + np.exp(-self.evidence(candidates) @ [self.calibration[name] for name in EVIDENCE]))

    def rival(self, candidates: Candidates) -> float:
        """Return the score of the fifteenth distinct claim. Those above it may be paraphrases of one claim."""
        _, distinct = np.unique(candidates.measures[:, MEASURES.index("meaning_of_claim")].round(5), return_index=True)
        scores = np.sort(self._scores(candidates)[distinct])[::-1]
        return scores[_RIVAL] if len(scores) > _RIVAL else 0

    def _scores(self, candidates: Candidates) -> NDArray[np.float64]:
        return columns_of(candidates) @ [self.weights[name] for name in COLUMNS]
