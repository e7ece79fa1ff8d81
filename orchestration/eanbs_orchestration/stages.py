"""The stage table. Both dvc.yaml and Dagster's assets are made from it."""

from dataclasses import dataclass
from pathlib import Path

from eanbs.config import Params
from eanbs.encoders.table import COPY_ENCODER, TEXT_ENCODER, image_encoder_rows
from eanbs.errors import EanbsError
from eanbs.storage.source_code import imported_files
from eanbs.workspace import Workspace

RELATIVE = Workspace(Path())
"""A workspace whose paths are relative to the root, and so hold for any workspace."""


@dataclass(frozen=True)
class Stage:
    name: str
    description: str
    module: str
    """The module whose function `run(workspace, params)` does the work and returns a summary."""
    params: tuple[str, ...]
    inputs: tuple[Path, ...]
    outputs: tuple[Path, ...]
    templates: tuple[str, ...] = ()
    runs_model_encoders: bool = False
    runs_copy_encoder: bool = False

    @property
    def all_outputs(self) -> tuple[Path, ...]:
        return (*self.outputs, RELATIVE.summary(self.name))

    def code(self, params: Params) -> list[str]:
        """List the files whose change reruns the stage: what it imports, its encoders' loaders and its templates."""
        rows = []
        if self.runs_model_encoders:
            rows += [TEXT_ENCODER, *image_encoder_rows(params.image.encoder)]
        if self.runs_copy_encoder:
            rows.append(COPY_ENCODER)
        return [*imported_files([self.module, *(row.loader_module for row in rows)]), *self.templates]


_BASE_PAGE = ("eanbs/pages/base.html", "eanbs/pages/base.css")
_MODEL_PAGE = (
    *(f"eanbs/evaluation/{name}.html" for name in ("model", "tables", "training")),
    *("eanbs/pages/mistakes.html", "eanbs/pages/post.html", *_BASE_PAGE),
)
_REPORTED = ("sources", "seed", "quality", "dedupe", "split", "text", "image", "model", "train")
"""The report and the bundle's model card show these parameters."""
_POSTS = (RELATIVE.grouped, RELATIVE.splits, RELATIVE.feed)
_DATASET = (*_POSTS, RELATIVE.features)

MARKS = "marks"
"""The DVC stage that snapshots the desks' marks. It precedes `ingest` if a desk is a source."""

GENERATE = Stage(
    "generate",
    "Invents synthetic posts and draws their pictures, for the demo.",
    "eanbs.demo",
    params=("demo",),
    inputs=(),
    outputs=(RELATIVE.demo_data,),
)

STAGES = (
    Stage(
        "ingest",
        "Reads the sources, and packs every row and image into a few files.",
        "eanbs.curation.ingest",
        params=("sources", "feed", "split.file"),
        inputs=(),
        outputs=(RELATIVE.rows, RELATIVE.images),
    ),
    Stage(
        "quality",
        "Sets unusable images aside, reads the words in the others, and takes and embeds their stills.",
        "eanbs.curation.quality",
        params=("quality", "dedupe.encoder"),
        inputs=(RELATIVE.rows, RELATIVE.images),
        outputs=(RELATIVE.screened, RELATIVE.frames, RELATIVE.stills),
        runs_copy_encoder=True,
    ),
    Stage(
        "dedupe",
        "Drops repeats, caps viral pictures, and groups the posts that copy a picture or a text.",
        "eanbs.curation.dedupe",
        params=("dedupe.max_per_image", "split.protocol", "quality"),
        inputs=(RELATIVE.screened, RELATIVE.images, RELATIVE.stills, RELATIVE.summary("quality")),
        outputs=(RELATIVE.grouped, RELATIVE.labelled, RELATIVE.feed),
    ),
    Stage(
        "split",
        "Splits the posts 7:1:2, or as the data gives, and writes the ledger of every row.",
        "eanbs.curation.split",
        params=("split.protocol", "split.seed"),
        inputs=(RELATIVE.grouped,),
        outputs=(RELATIVE.ledger, RELATIVE.splits),
    ),
    Stage(
        "validate",
        "Checks the posts and the split with Great Expectations, and writes the data report. A failure stops training.",
        "eanbs.curation.validate",
        params=("split.protocol",),
        inputs=(
            RELATIVE.images,
            RELATIVE.frames,
            RELATIVE.grouped,
            RELATIVE.feed,
            RELATIVE.ledger,
            RELATIVE.splits,
            *map(RELATIVE.summary, ("ingest", "quality", "dedupe", "split")),
        ),
        outputs=(RELATIVE.validation, RELATIVE.data_report),
        templates=("eanbs/curation/data.html", *_BASE_PAGE),
    ),
    Stage(
        "features",
        "Runs the frozen encoders once per distinct text and image.",
        "eanbs.training.features",
        params=("text", "image", "model.embeddings", "quality"),
        inputs=(RELATIVE.validation, RELATIVE.images, *_POSTS),
        outputs=(RELATIVE.features,),
        runs_model_encoders=True,
    ),
    Stage(
        "train",
        "Cross-validates EANBS on the stored features, and calibrates it out of fold.",
        "eanbs.training.train",
        params=("seed", "model", "train"),
        inputs=_DATASET,
        outputs=(RELATIVE.model, RELATIVE.loss),
    ),
    Stage(
        "export",
        "Writes the ONNX bundle, and fails unless onnxruntime matches PyTorch.",
        "eanbs_export.bundle.stage",
        params=_REPORTED,
        inputs=(*_DATASET, RELATIVE.images, RELATIVE.summary("quality"), RELATIVE.model),
        outputs=(RELATIVE.bundle,),
        templates=_MODEL_PAGE,
        runs_model_encoders=True,
        runs_copy_encoder=True,
    ),
    Stage(
        "evaluate",
        "Measures the bundle on the test split, beside its baselines, and writes the report.",
        "eanbs.evaluation.evaluate",
        params=_REPORTED,
        inputs=(*_POSTS, RELATIVE.images, RELATIVE.model, RELATIVE.bundle),
        outputs=(
            RELATIVE.predictions,
            RELATIVE.metrics,
            RELATIVE.confusion,
            RELATIVE.mislabelled,
            RELATIVE.report,
            RELATIVE.model_card,
        ),
        templates=_MODEL_PAGE,
    ),
)


def stages_of(params: Params) -> tuple[Stage, ...]:
    return (GENERATE, *STAGES) if params.demo else STAGES


def find_stage(name: str, params: Params) -> Stage:
    stages = {stage.name: stage for stage in stages_of(params)}
    if name not in stages:
        raise EanbsError(f"There is no stage {name!r}. Choose from: {', '.join(stages)}.")
    return stages[name]
