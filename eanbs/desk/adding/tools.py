"""The encoders that a desk applies to new posts: a bundle's, or else those of an index of fact-checks."""

from dataclasses import dataclass
from pathlib import Path

from eanbs.encoders.encoder import Encoder
from eanbs.encoders.folder import EncoderFolder
from eanbs.encoders.table import TEXT_ENCODER
from eanbs.errors import EanbsError
from eanbs.fact_checks.matching import Matcher
from eanbs.media.examiner import Examiner
from eanbs.scoring.detector import Detector
from eanbs.storage.cache import DiskCache


@dataclass(frozen=True)
class Tools:
    detector: Detector | None
    matcher: Matcher | None
    encoders: EncoderFolder

    @classmethod
    def of(cls, detector: Detector | None, index: Path | None) -> "Tools":
        matcher = Matcher.load(index) if index else None
        if detector:
            return cls(detector.sharing("stills"), matcher, detector.encoders)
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
        return not self.detector or bool(self.matcher) or self.detector.manifest.reads_pictures

    def text_encoder(self) -> Encoder:
        """Return the text encoder, preferably the detector's, which has just cached these posts' embeddings."""
        loaded = self.detector.engine().encoders if self.detector else {}
        return loaded.get(TEXT_ENCODER.name) or self.encoders.encoder(TEXT_ENCODER.name)

    def examiner(self) -> Examiner:
        """Return an examiner, preferably the detector's, whose results are already cached."""
        if self.detector and (self.detector.manifest.knows_familiarity or not self.matcher):
            return self.detector.engine().examiner
        # A bundle that predates the OCR option borrows the index's OCR reader.
        assert self.matcher
        return Examiner.of(self.encoders, DiskCache(), takes_stills=True, reader=self.matcher.encoders.word_reader())
