import json
import os
import resource

import onnx
import polars as pl

from eanbs import Detector
from eanbs.demo import write_posts
from eanbs.workspace import Workspace
from eanbs_orchestration.dvc.dvc_file import locked_outputs
from eanbs_orchestration.stages import STAGES
from tests import tiny
from tests.helpers import picture
from tests.system.commands import BIN, background, dvc, eanbs, init, set_params, stages_run, stale, wait_for
from tests.system.placement import copies_to_and_from_the_host, gpu_graphs


def test_the_papers_recipe_goes_through_dvc_with_the_real_vgg19(tmp_path, posts, networks):
    weights = tiny.write_torchvision("vgg19", tmp_path / "vgg19.safetensors")
    settings = networks | {"image.encoder": "vgg19", "image.weights": weights, "train.folds": 1}
    folder = init(tmp_path / "论文 recipe", posts, settings, recipe="paper")
    dvc(folder, "repro")
    assert json.loads((folder / "reports/stages/export.json").read_text())["parity_difference"] <= 1e-4
    assert "no_image" in pl.read_parquet(folder / "artifacts/ledger.parquet")["reason"]
    detector = Detector.load(folder / "bundle")
    assert detector.predict(text="Council says", image=picture(0)).status == "ok"
    assert detector.predict(text="Council says").verdict == "review"
    onnx.checker.check_model(folder / "bundle/model.onnx")
    copies = copies_to_and_from_the_host(gpu_graphs(folder / "bundle"))
    assert len(copies) >= 4
    assert not any(copies.values()), copies


def test_a_failed_check_stops_training(tmp_path, one_sided, networks):
    folder = init(tmp_path / "work", one_sided, networks)
    output = dvc(folder, "repro", succeeds=False)
    assert stages_run(output)[-1] == "validate"
    assert "the test split has only one label (ids: p60" in output
    assert "Traceback" not in output


def test_a_failed_run_leaves_earlier_outputs_intact_and_stale(workspace, finished):
    set_params(workspace, {"text.encoder": "/no/such/folder"})
    output = eanbs("run", workspace, succeeds=False)
    assert "Check text.encoder" in output
    assert "Traceback" not in output
    assert "features" in stale(workspace)
    (workspace / "params.yaml").write_bytes((finished / "params.yaml").read_bytes())
    assert stages_run(eanbs("run", workspace)) == []


def test_a_stopped_export_brings_the_earlier_bundle_back(workspace, finished, tmp_path):
    set_params(workspace, {"train.precision": 0.9})
    with background(BIN / "eanbs", "run", workspace, log=tmp_path / "log") as process:
        wait_for((workspace / "artifacts/.bundle.part/text.onnx").exists)
        assert not (workspace / "bundle").exists()
        process.terminate()
        assert process.wait(60) != 0
    assert Detector.load(workspace / "bundle").model == Detector.load(finished / "bundle").model
    assert stale(workspace) == ["export", "evaluate"]


def test_a_kill_in_each_stage_and_a_full_disk_change_no_output(tmp_path, finished, posts, networks):
    folder = init(tmp_path / "work", posts, networks)
    environment = os.environ | {"EANBS_CACHE": str(tmp_path / "cache")}

    def small_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000))

    output = eanbs("run", folder, succeeds=False, preexec_fn=small_disk)
    assert "Traceback" not in output
    assert locked_outputs(Workspace(folder)) == {}
    assert not (folder / "artifacts/images").exists()

    log = tmp_path / "log"
    signs = {
        "quality": lambda: "Looking at pictures" in log.read_text(),
        "features": (folder / "artifacts/features/text_vector.npy").exists,
        "train": lambda: "Epoch 2" in log.read_text(),
        "export": (folder / "artifacts/.bundle.part/text.onnx").exists,
    }
    for stage in STAGES:
        first_output = min(stage.outputs, key=lambda path: path.suffix != "")
        with background(BIN / "eanbs", "run", folder, "--verbose", log=log, env=environment):
            wait_for(signs.get(stage.name, (folder / first_output).exists))
        assert str(first_output) not in locked_outputs(Workspace(folder))
    eanbs("run", folder, env=environment)
    hashes, unbroken = (locked_outputs(Workspace(each)) for each in (folder, finished))
    del hashes["reports/report.html"], unbroken["reports/report.html"]  # It says when it was written.
    assert hashes == unbroken


def test_a_file_managers_litter_makes_nothing_stale_and_a_new_picture_does(tmp_path, networks):
    write_posts(tmp_path / "posts.csv", 40, seed=0)
    folder = init(tmp_path / "work", tmp_path / "posts.csv", networks)
    eanbs("run", folder, "--until", "ingest")
    for name, is_stale in ((".DS_Store", False), ("Thumbs.db", False), ("new.jpg", True)):
        (tmp_path / "images" / name).write_bytes(b"x")
        assert ("ingest" in json.loads(dvc(folder, "status", "--json", "ingest"))) == is_stale


def test_a_plain_repro_reads_a_table_that_has_joined_its_folder(tmp_path, networks):
    write_posts(tmp_path / "posts/monday.csv", 40, seed=0)
    folder = init(tmp_path / "work", tmp_path / "posts", networks)
    dvc(folder, "repro", "ingest")
    before = pl.read_parquet(Workspace(folder).rows).height
    (tmp_path / "posts/tuesday.csv").write_text("id,text,label\nlate,The bridge has closed,real\n")
    (tmp_path / "posts/.#tuesday.csv").symlink_to("an editor's lock")
    dvc(folder, "repro", "ingest")
    assert pl.read_parquet(Workspace(folder).rows)["id"][before:].to_list() == ["late"]
