"""The encoders that a desk applies to new posts: a bundle's, or else those of an index of fact-checks."""

from dataclasses import dataclass
from pathlib import Path

from eanbs.bundle import Manifest
from eanbs.encoders.encoder import Encoder
from eanbs.encoders.folder import EncoderFolder
from eanbs.encoders.table import TEXT_ENCODER
from eanbs.errors import EanbsError
from eanbs.fact_checks.matching import Matcher
from eanbs.media.examiner import Examiner
from eanbs.scoring.scorer import Scorer
from eanbs.storage.cache import DiskCache


@dataclass(frozen=True)
class Tools:
    scorer: Scorer | None
    matcher: Matcher | None
    encoders: EncoderFolder

    @classmethod
    def of(cls, scorer: Scorer | None, index: Path | None) -> "Tools":
        matcher = Matcher(index) if index else None
        if scorer:
            return cls(scorer.sharing("stills"), matcher, EncoderFolder(scorer.bundle, Manifest.load(scorer.bundle)))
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

    @property
    def reads_pictures(self) -> bool:
        return not self.scorer or bool(self.matcher) or Manifest.load(self.scorer.bundle).reads_pictures

    def text_encoder(self) -> Encoder:
        """Return the text encoder, preferably the scorer's own, which has just cached these posts' embeddings."""
        loaded = self.scorer.detector().encoders.by_name if self.scorer else {}
        return loaded.get(TEXT_ENCODER.name) or self.encoders.text_encoder()

    def examiner(self) -> Examiner:
        """Return an examiner, preferably the scorer's own, whose results are already cached."""
        detector = self.scorer.detector() if self.scorer else None
        if detector and (detector.manifest.knows_familiarity or not self.matcher):
            return detector.examiner
        # A bundle that predates the OCR option borrows the index's OCR reader.
        assert self.matcher
        return Examiner.of(self.encoders, DiskCache(), takes_stills=True, reader=self.matcher.encoders.word_reader())
