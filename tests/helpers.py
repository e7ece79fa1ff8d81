import csv
import io
import random

import numpy as np
import onnx

from eanbs.config import Params, Source
from eanbs.demo import draw_picture, invent_text
from eanbs_orchestration import creation, stages
from eanbs_orchestration.dvc import dvc_setup, stage_process


def write_table(path, rows, **dialect):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(key for row in rows for key in row)), **dialect)
        writer.writeheader()
        writer.writerows(rows)
    return path


def text_posts(count, seed=0):
    rng = random.Random(seed)
    return [
        {"id": f"p{n}", "text": invent_text(rng, "flood", n % 2 == 1), "image": "", "label": ["real", "fake"][n % 2]}
        for n in range(count)
    ]


def picture(seed):
    return draw_picture(random.Random(seed), lurid=False)


def encoded(image, format="PNG", **options):
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()


def break_int8(folder, encoder):
    """Make an encoder's int8 graph give wrong answers, as a processor with other kernels might."""
    path = folder / f"{encoder}.int8.onnx"
    model = onnx.load(path, load_external_data=False)
    (step,) = (tensor for tensor in model.graph.initializer if tensor.name == "int8/step")
    step.CopyFrom(onnx.numpy_helper.from_array(np.array(np.nan, np.float32), step.name))
    path.write_bytes(model.SerializeToString())


def build(folder, tables, settings, until="evaluate", recipe="aligned"):
    """A workspace whose stages have run in this process, without DVC."""
    tables = tables if isinstance(tables, list) else [tables]
    workspace = creation.create(folder, [Source(path=str(table)) for table in tables], recipe, settings)
    run_stages(workspace, "ingest", until)
    return workspace


def run_stages(workspace, first, last):
    names = [stage.name for stage in stages.STAGES]
    for name in names[names.index(first) : names.index(last) + 1]:
        stage_process.run_stage(workspace, name)


def change(workspace, settings):
    Params.load(workspace.params).updated(settings).save(workspace.params)
    dvc_setup.refresh(workspace, dvc_setup.survey_sources(workspace))
