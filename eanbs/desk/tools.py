"""The encoders with which a desk looks at new posts. They are a bundle's, or else those of an index of fact-checks."""

from dataclasses import dataclass
from pathlib import Path

from eanbs.bundle import Manifest
from eanbs.encoders.table import TEXT_ENCODER
from eanbs.errors import EanbsError
from eanbs.fact_checks.job import DEFAULT_FILTER
from eanbs.fact_checks.matching import Matcher
from eanbs.preprocessing.inputs import Preprocessor
from eanbs.preprocessing.picture_words import WordReader, stored_models
from eanbs.preprocessing.quality import QualityFilter
from eanbs.scoring.chunks import Scorer
from eanbs.scoring.embedders import CopyEmbedder, TextEmbedder


@dataclass(frozen=True)
class Tools:
    scorer: Scorer | None
    matcher: Matcher | None
    folder: Path
    text_revision: str
    copy_revision: str
    filter: QualityFilter
    word_reader: WordReader | None

    @classmethod
    def of(cls, scorer: Scorer | None, index: Path | None) -> "Tools":
        matcher = Matcher(index) if index else None
        if scorer:
            folder, manifest = scorer.bundle, Manifest.load(scorer.bundle)
            manifest.verify(folder)
            revisions = manifest.encoders[TEXT_ENCODER.name].revision, manifest.copy_encoder.revision
            reader = Preprocessor(folder, manifest.inputs).word_reader
            if index and not manifest.knows_familiarity:  # Such a bundle is older than the choice to read words.
                reader = WordReader(stored_models(index))
            return cls(scorer, matcher, folder, *revisions, manifest.quality_filter, reader)
        if not matcher:
            raise EanbsError("Give a bundle with --model, an index of fact-checks with --index, or both.")
        revisions = matcher.description.text_encoder.revision, matcher.description.copy_encoder.revision
        return cls(None, matcher, matcher.folder, *revisions, DEFAULT_FILTER, WordReader(stored_models(matcher.folder)))

    def text_embedder(self) -> TextEmbedder:
        return TextEmbedder(self.folder)

    def copy_embedder(self) -> CopyEmbedder:
        return CopyEmbedder(self.folder)
