"""Make an index of fact-checks, with the encoders that it needs."""

from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock

from eanbs.config import Dedupe, Text
from eanbs.encoders.encoder import Encoder
from eanbs.encoders.loading import load_tokenizer
from eanbs.encoders.table import COPY_ENCODER, TEXT_ENCODER
from eanbs.encoders.weights import find_weights
from eanbs.errors import EanbsError
from eanbs.fact_checks.index import DESCRIPTION, TABLE, Description, add_fact_checks
from eanbs.fact_checks.reading import read_fact_checks
from eanbs.files import claim_folder, naming_a_full_disk, write_text
from eanbs.hashing import hash_file
from eanbs.preprocessing.inputs import InputFormat, Preprocessor
from eanbs.preprocessing.picture_words import store_models
from eanbs.preprocessing.tokens import WORDS
from eanbs_export.encoders import export_copy_encoder, export_model_encoder

TEXT_WEIGHTS = Text().encoder
"""The coefficients of matching are fitted to this encoder."""
COPY_WEIGHTS = Dedupe().encoder


def build_index(sources: Sequence[Path], folder: Path, keep_others: bool = True) -> int:
    """Add fact-checks to an index, which is made if need be, and return how many it then has."""
    checks = [check for source in sources for check in read_fact_checks(source)]
    if not checks:
        raise EanbsError(f"{', '.join(map(str, sources))} holds no fact-check with a claim.")
    if not (folder / DESCRIPTION).exists():
        claim_folder(folder, "index")
    with FileLock(folder / ".lock"), naming_a_full_disk(folder):
        if not (folder / DESCRIPTION).exists():
            _store_encoders(folder)
        Description.load(folder)
        return add_fact_checks(folder, checks, keep_others)


def _store_encoders(folder: Path) -> None:
    text = Encoder(TEXT_ENCODER, find_weights(TEXT_WEIGHTS, folder, "HF_HUB_CACHE"))
    copies = Encoder(COPY_ENCODER, find_weights(COPY_WEIGHTS, folder, "HF_HUB_CACHE"))
    load_tokenizer(text.weights, WORDS, Text().max_tokens).save(str(folder / WORDS.tokenizer_file))
    preprocessor = Preprocessor(folder, InputFormat("light", {TEXT_ENCODER.name: WORDS}))
    export_model_encoder(text, preprocessor).copy_to(folder)
    export_copy_encoder(copies).copy_to(folder)
    store_models(folder)
    files = {path.name: hash_file(path) for path in sorted(folder.glob("[!.]*")) if path.name != TABLE}
    description = Description(text_encoder=text.origin, copy_encoder=copies.origin, files=files)
    write_text(
        folder / DESCRIPTION, description.model_dump_json(indent=1)
    )  # It comes last, as a bundle's manifest does.
