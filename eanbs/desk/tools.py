"""The encoders with which a desk looks at new posts. They are a bundle's, or else those of an index of fact-checks."""

from dataclasses import dataclass
from pathlib import Path

from eanbs.bundle import Manifest
from eanbs.cache import DiskCache
from eanbs.encoders.folder import EncoderFolder
from eanbs.encoders.table import TEXT_ENCODER
from eanbs.errors import EanbsError
from eanbs.fact_checks.matching import Matcher
from eanbs.media.examiner import Examiner
from eanbs.scoring.scorer import Scorer


@dataclass(frozen=True)
class Tools:
    scorer: Scorer | None
    matcher: Matcher | None
    encoders: EncoderFolder

    @classmethod
    def of(cls, scorer: Scorer | None, index: Path | None) -> "Tools":
        matcher = Matcher(index) if index else None
        if scorer:
            manifest = Manifest.load(scorer.bundle)
            manifest.verify(scorer.bundle)
            encoders = EncoderFolder(scorer.bundle, manifest)
            if matcher and not manifest.knows_familiarity:  # Such a bundle is older than the choice to read words.
                encoders.preprocessor.word_reader = matcher.encoders.preprocessor.word_reader
            return cls(scorer.sharing("stills"), matcher, encoders)
        if not matcher:
            raise EanbsError("Give a bundle with --model, an index of fact-checks with --index, or both.")
        return cls(None, matcher, matcher.encoders)

    @property
    def text_revision(self) -> str:
        return self.encoders.contents.encoders[TEXT_ENCODER.name].revision

    @property
    def copy_revision(self) -> str:
        assert self.encoders.contents.copy_encoder
        return self.encoders.contents.copy_encoder.revision

    def examiner(self) -> Examiner:
        """It finds in the cache what the scorer has seen of a file."""
        return Examiner.of(self.encoders, DiskCache(), takes_stills=True)
