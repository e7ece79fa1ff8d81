"""The stage table. Both dvc.yaml and Dagster's assets are made from it."""

from dataclasses import dataclass
from pathlib import Path

from eanbs.config import Params
from eanbs.errors import EanbsError
from eanbs.workspace import Workspace


@dataclass(frozen=True)
class Stage:
    name: str
    group: str
    description: str
    module: str
    """Has `run(workspace, params)`, which returns a summary."""
    code: tuple[str, ...]
    """What the module imports, beside `COMMON_CODE`. A change in any of it reruns the stage."""
    params: tuple[str, ...]
    inputs: tuple[Path, ...]
    outputs: tuple[Path, ...]
    """From the workspace's root, like the inputs."""

    @property
    def all_outputs(self) -> tuple[Path, ...]:
        return (*self.outputs, HERE.summary(self.name))


HERE = Workspace(Path())
COMMON_CODE = ("eanbs/config.py", "eanbs/workspace.py")
_READING = ("eanbs/cache.py", "eanbs/preprocessing", "eanbs/data/shards.py")
_ENCODING = (*_READING, "eanbs/model/encoders.py", "eanbs/model/weights.py")
_MODELLING = ("eanbs/bundle.py", "eanbs/verdicts.py", *_READING, "eanbs/model", "eanbs/training")
_COPIES = ("eanbs/data/copies", "eanbs/data/labelled.py")
_DATASET = (HERE.grouped, HERE.splits, HERE.features)

GENERATE = Stage(
    "generate",
    "data",
    "Invents synthetic posts and draws their pictures, for the demo.",
    "eanbs.data.synthetic",
    code=("eanbs/data/synthetic.py",),
    params=("demo",),
    inputs=(),
    outputs=(HERE.demo_data,),
)

STAGES = (
    Stage(
        "ingest",
        "data",
        "Reads the sources, and packs every row and image into a few files.",
        "eanbs.curation.ingest",
        code=(
            "eanbs/cache.py",
            "eanbs/preprocessing",
            "eanbs/data",
            "eanbs/curation/ingest.py",
            "eanbs/curation/ledger.py",
        ),
        params=("sources", "split.file"),
        inputs=(),
        outputs=(HERE.rows, HERE.images),
    ),
    Stage(
        "quality",
        "data",
        "Sets aside images that are unreadable, tiny, blank, blurred or placeholders.",
        "eanbs.curation.quality",
        code=(*_READING, "eanbs/curation/quality.py", "eanbs/curation/ledger.py"),
        params=("quality",),
        inputs=(HERE.rows, HERE.images),
        outputs=(HERE.screened,),
    ),
    Stage(
        "dedupe",
        "data",
        "Drops repeats, caps viral pictures, and groups the posts that copy a picture or a text.",
        "eanbs.curation.dedupe",
        code=(*_ENCODING, *_COPIES, "eanbs/curation/dedupe.py", "eanbs/curation/ledger.py"),
        params=("dedupe", "split.protocol"),
        inputs=(HERE.screened, HERE.images),
        outputs=(HERE.grouped, HERE.labelled),
    ),
    Stage(
        "split",
        "data",
        "Splits the posts 7:1:2, or as the data gives, and writes the ledger of every row.",
        "eanbs.curation.split",
        code=(
            "eanbs/cache.py",
            "eanbs/data/columns.py",
            "eanbs/data/labels.py",
            "eanbs/curation/split.py",
            "eanbs/curation/ledger.py",
        ),
        params=("split.protocol", "split.seed"),
        inputs=(HERE.grouped,),
        outputs=(HERE.ledger, HERE.splits),
    ),
    Stage(
        "validate",
        "data",
        "Checks the posts and the split with Great Expectations, and writes the data report. A failure stops training.",
        "eanbs.curation.validate",
        code=(*_READING, "eanbs/data/columns.py", "eanbs/data/labels.py", "eanbs/curation", "eanbs/reports"),
        params=("split.protocol",),
        inputs=(
            HERE.images,
            HERE.grouped,
            HERE.ledger,
            HERE.splits,
            *map(HERE.summary, ("ingest", "quality", "dedupe", "split")),
        ),
        outputs=(HERE.validation, HERE.data_report),
    ),
    Stage(
        "features",
        "model",
        "Runs the frozen encoders once per distinct text and image.",
        "eanbs.training.features",
        code=_MODELLING,
        params=("text", "image", "model.embeddings"),
        inputs=(HERE.validation, HERE.images, HERE.grouped, HERE.splits),
        outputs=(HERE.features,),
    ),
    Stage(
        "train",
        "model",
        "Trains EANBS on the stored features, and calibrates it on held-out posts.",
        "eanbs.training.train",
        code=_MODELLING,
        params=("seed", "model", "train", "split.protocol"),
        inputs=_DATASET,
        outputs=(HERE.model, HERE.loss),
    ),
    Stage(
        "evaluate",
        "model",
        "Measures the model on the test split, beside its baselines, and writes the report.",
        "eanbs.training.evaluate",
        code=(*_MODELLING, "eanbs/reports"),
        params=("split.protocol", "train.folds"),
        inputs=(*_DATASET, HERE.images, HERE.model),
        outputs=(HERE.predictions, HERE.metrics, HERE.confusion, HERE.report, HERE.model_card),
    ),
    Stage(
        "export",
        "model",
        "Writes the ONNX bundle, and fails unless onnxruntime matches PyTorch.",
        "eanbs_export.stage",
        code=(*_MODELLING, *_COPIES, "eanbs/scoring", "eanbs_export"),
        params=("text", "image", "quality", "dedupe.encoder", "train.folds"),
        inputs=(*_DATASET, HERE.images, HERE.labelled, HERE.model, HERE.metrics, HERE.model_card),
        outputs=(HERE.bundle,),
    ),
)


def stages_of(params: Params) -> tuple[Stage, ...]:
    return (GENERATE, *STAGES) if params.demo else STAGES


def find_stage(name: str, params: Params) -> Stage:
    stages = {stage.name: stage for stage in stages_of(params)}
    if name not in stages:
        raise EanbsError(f"There is no stage {name!r}. Choose from: {', '.join(stages)}.")
    return stages[name]
