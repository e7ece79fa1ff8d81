"""Check a whole job's verdicts, count them, and record their provenance."""

import json
import logging
from collections import Counter, defaultdict
from pathlib import Path
from typing import Any

import pyarrow as pa

from eanbs.bundle import Manifest
from eanbs.post import ImageProblem
from eanbs.preprocessing.images.formats import NEEDS_MEDIA_EXTRA
from eanbs.scoring.fit import FitCheck
from eanbs.scoring.scorer import Scorer
from eanbs.verdicts import expected_share

log = logging.getLogger(__name__)


class Audit:
    """Audits a job in two passes: call `note` on every chunk, then `settle` on each."""

    def __init__(self, scorer: Scorer) -> None:
        self._scorer, self._manifest = scorer, Manifest.load(scorer.bundle)
        self._policy, self._share = self._manifest.policy, expected_share(scorer.fake_share)
        self._fit = FitCheck(self._share, self._policy.verdict_precision)
        self._ran_on: set[str] = set()
        self.counts: dict[str, Counter[Any]] = defaultdict(Counter)

    def note(self, chunk: pa.Table, checks_fit: bool) -> None:
        self._ran_on.add(chunk.schema.metadata[b"ran"].decode())
        if checks_fit:
            self._fit.add(chunk)

    def settle(self, scores: pa.Table) -> pa.Table:
        """Finalise and count a chunk of scores, withholding verdicts if the model does not fit the job's posts."""
        scores = self._fit.settle(scores)
        for name in ("status", "image_problem", "familiar", "verdict", "reason"):
            self.counts[name].update(scores[name].to_pylist())
        return scores

    def record(self) -> str:
        thresholds = self._policy.thresholds(self._scorer.fake_share)
        about = {
            "model": self._scorer.model,
            "ran_on": sorted(self._ran_on),
            "fake_share": self._share,
            "verdict_precision": self._policy.verdict_precision,
            "thresholds": {case: each.model_dump() for case, each in thresholds.items()},
            "claims": self._fit.claims,
            "flagged_claims": self._fit.flagged,
            "verdicts_withheld": bool(self._fit.problem()),
            "pictures_beside_texts": self._manifest.looks_at_picture(has_text=True),
        }
        return json.dumps(about, indent=1)

    def log_summary(self, out: Path) -> None:
        log.info("Wrote %s, scored on %s: %s", out, " and ".join(sorted(self._ran_on)), self._listed("status"))
        if self.counts["image_problem"][ImageProblem.UNSUPPORTED.value]:
            log.warning("Some images are unsupported. %s", NEEDS_MEDIA_EXTRA)
        if self.counts["familiar"][None]:
            log.info(
                "This bundle cannot tell unfamiliar posts, so it gives them verdicts too. A newly trained one can."
            )
        if (whole := self.counts["status"]["ok"]) and not self._manifest.looks_at_picture(has_text=True):
            log.info("This model did not look at the pictures of %s posts, beyond any words in them.", f"{whole:,}")
        log.info("Verdicts, expecting %s of fakes: %s", f"{self._share:.1%}", self._listed("verdict"))
        if reasons := self._listed("reason"):
            log.info("Reasons for review: %s", reasons)
        if problem := self._fit.problem():
            log.warning("%s", problem)

    def _listed(self, column: str) -> str:
        return ", ".join(f"{count:,} {value}" for value, count in self.counts[column].most_common() if value)
