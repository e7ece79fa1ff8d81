import http.server
import os
import subprocess
import sys
import threading
from pathlib import Path

import dagster as dg
import grimp
import polars as pl
import pytest

from eanbs import EanbsError
from eanbs.config import Params, Source
from eanbs.curation import ingest
from eanbs.desk.storage.folder import Desk
from eanbs.workspace import CHECKS, Workspace
from eanbs_orchestration import creation
from eanbs_orchestration.definitions import for_workspace
from eanbs_orchestration.dvc import dvc_file, dvc_setup, runner, stage_process
from eanbs_orchestration.dvc.dvc_file import listed_dependencies
from eanbs_orchestration.stages import STAGES
from tests.helpers import picture, text_posts, write_table

ROOT = Path(__file__).parents[2]


def eanbs(*arguments, cwd=None, **environment):
    command = [Path(sys.executable).with_name("eanbs"), *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, env=os.environ | environment, capture_output=True, text=True)


def create(folder, table, settings=None, recipe="small"):
    return creation.create(folder, [Source(path=str(table))], recipe, settings or {})


def ingest_dependencies(workspace):
    dependencies = listed_dependencies(workspace, "ingest")
    return [path for path in dependencies if not path.startswith(".eanbs")]


def test_the_committed_pipeline_is_the_stage_tables():
    root, params = Workspace(ROOT), Params.load(ROOT / "params.yaml")
    pipeline = dvc_file.pipeline(root, params, dvc_file.data_dependencies(root, params, []))
    assert (ROOT / "dvc.yaml").read_text() == dvc_file.render(pipeline)


@pytest.mark.parametrize(
    ("file", "stages"),
    [
        ("eanbs/evaluation/evaluate.py", ["evaluate"]),
        ("eanbs/evaluation/model.html", ["export", "evaluate"]),
        ("eanbs/training/decisions.py", ["train"]),
        ("eanbs/encoders/siglip.py", ["features", "export"]),
        ("eanbs/encoders/dinov2.py", ["quality", "export"]),
        ("eanbs/encoders/cnn.py", []),
    ],
)
def test_a_stage_depends_on_its_own_code_alone(file, stages):
    params = Params(sources=[Source(path="posts.csv")])
    assert [stage.name for stage in STAGES if file in stage.code(params)] == stages


def test_dagster_has_the_same_stages_and_blocking_checks(trained):
    graph = for_workspace(trained.root).resolve_asset_graph()
    assert [key.path[0] for key in graph.toposorted_asset_keys if len(key.path) == 1] == [
        stage.name for stage in STAGES
    ]
    assert {key.name for key in graph.asset_check_keys if graph.get_check_spec(key).blocking} == set(CHECKS)


def test_a_dependency_keeps_its_partition_mapping(trained):
    table = dg.AssetDep("labelled_posts", partition_mapping=dg.LastPartitionMapping())
    ingest = for_workspace(trained.root, deps=[table]).resolve_assets_def("ingest")
    assert ingest.get_partition_mapping(table.asset_key) == dg.LastPartitionMapping()


@pytest.fixture
def table(tmp_path):
    (tmp_path / "img/2024").mkdir(parents=True)
    picture(0).save(tmp_path / "img/2024/a.png")
    return write_table(tmp_path / "posts.csv", [row | {"image": "img/2024/a.png"} for row in text_posts(4)])


@pytest.mark.parametrize(("folder", "prefix"), [("work", "../"), (".", "")])
def test_a_workspace_sits_beside_its_data(table, folder, prefix):
    assert ingest_dependencies(create(table.parent / folder, table)) == [f"{prefix}posts.csv", f"{prefix}img"]


def test_a_folder_of_tables_is_a_dependency_in_place_of_its_images(table, tmp_path_factory):
    workspace = create(tmp_path_factory.mktemp("far") / "work", table.parent)
    assert ingest_dependencies(workspace) == [str(table), str(table.parent)]


def test_a_folder_that_holds_the_workspace_is_no_dependency(table):
    assert ingest_dependencies(create(table.parent / "work", table.parent)) == ["../posts.csv", "../img"]


def test_a_folder_that_holds_a_desk_is_no_dependency(table, tmp_path_factory):
    desk = Desk.make(table.parent / "desk")
    sources = [Source(path=str(path)) for path in (table.parent, desk.folder)]
    workspace = creation.create(tmp_path_factory.mktemp("far") / "work", sources, "small", {})
    assert dvc_file.listed_data(workspace) == [str(table), str(table.parent / "img")]


def test_a_workspace_inside_an_image_folder_is_refused(table):
    with pytest.raises(EanbsError, match="inside the image folder"):
        create(table.parent / "img/2024/work", table)
    assert not (table.parent / "img/2024/work").exists()


def test_init_overwrites_no_workspace(table):
    create(table.parent / "work", table)
    with pytest.raises(EanbsError, match=r"already has params\.yaml"):
        create(table.parent / "work", table)


def test_a_report_of_the_users_is_never_replaced(table):
    (report := table.parent / "work/reports/report.html").parent.mkdir(parents=True)
    report.write_text("mine")
    with pytest.raises(EanbsError, match=r"did not write .*report\.html"):
        create(table.parent / "work", table)
    assert [path.name for path in (table.parent / "work").rglob("*")] == ["reports", "report.html"]
    report.unlink()
    workspace = create(table.parent / "work", table)
    report.write_text("mine")
    assert "did not write" in eanbs("run", workspace.root).stderr
    assert report.read_text() == "mine"


@pytest.mark.parametrize("changed", ["table", "params"])
def test_a_stage_fails_if_its_input_changes_under_it(table, monkeypatch, changed):
    workspace, run = create(table.parent / "work", table), ingest.run

    def change():
        if changed == "table":
            table.write_text(table.read_text().replace("p0", "first"))
        else:
            workspace.params.write_text(workspace.params.read_text().replace("encoding: null", "encoding: utf-8"))

    monkeypatch.setattr(ingest, "run", lambda *job: (run(*job), change())[0])
    with pytest.raises(EanbsError, match="changed while the stage ingest ran"):
        stage_process.run_stage(workspace, "ingest")
    assert not workspace.rows.exists()


def test_a_change_just_before_dvc_records_a_stage_is_noticed(tmp_path):
    """`dvc commit` stands for DVC's look at the inputs, which comes a moment after the stage's end."""
    table = write_table(tmp_path / "${x}/posts.csv", text_posts(4))
    workspace = create(tmp_path / "work", table)
    stage_process.run_stage(workspace, "ingest")
    table.write_text(table.read_text().replace("p0", "first"))
    subprocess.run([*runner.DVC, "commit", "--force", "ingest"], cwd=workspace.root, check=True)
    assert runner.bring_up_to_date(workspace, "ingest")
    assert pl.read_parquet(workspace.rows)["id"][0] == "first"


def test_no_process_loads_both_faiss_and_torch():
    """On macOS their two copies of OpenMP abort the process."""
    graph = grimp.build_graph(
        "eanbs", "eanbs_export", include_external_packages=True, exclude_type_checking_imports=True, cache_dir=None
    )
    jobs = [
        *(stage.module for stage in STAGES),
        "eanbs.operations.gate",
        "eanbs.evaluation.bundles",
        "eanbs.compare.comparison",
    ]
    both = [job for job in jobs if graph.chain_exists(job, "faiss") and graph.chain_exists(job, "torch")]
    assert both == []


def test_a_new_source_is_never_left_untracked(table):
    workspace = create(table.parent / "work", table)
    more = write_table(table.parent / "more.csv", text_posts(4, seed=1))
    Params.load(workspace.params).updated({"sources": [{"path": str(table)}, {"path": str(more)}]}).save(
        workspace.params
    )
    stage_process.run_stage(workspace, "ingest")
    assert len(pl.read_parquet(workspace.rows)) == 8
    assert "../more.csv" in ingest_dependencies(workspace)


def test_init_takes_several_sources_and_typed_settings(table):
    write_table(table.parent / "more.csv", [{"text": "a", "label": "1"}])
    arguments = ["--data", "posts.csv", "more.csv", "--fake", "1", "--set", "train.learning_rate=1e-4"]
    assert eanbs("init", "work", *arguments, "--recipe", "paper", cwd=table.parent).returncode == 0
    params = Params.load(table.parent / "work/params.yaml")
    assert [source.path for source in params.sources] == ["../posts.csv", "../more.csv"]
    assert (params.train.learning_rate, params.image.encoder, params.quality.require_image) == (1e-4, "vgg19", True)


@pytest.mark.parametrize(
    ("content", "options", "advice"),
    [
        ("id,words,label\n1,a,fake\n", [], "--column text=NAME"),
        ("text,image,label\na,,fake\nb,,satire\n", [], "'satire'"),
        ("text,image,label\na,,fake\nb,,fake\n", [], "needs both classes"),
        ("text,image,label\na,,fake\nb,,real\n", ["--set", "train.speed=1"], "Choose from: learning_rate"),
        ("text,image,label\na,,fake\nb,,real\n", ["--set", "image.encoder=vgg"], "'vgg19'"),
    ],
)
def test_a_mistake_gets_one_line_of_advice(tmp_path, content, options, advice):
    (tmp_path / "posts.csv").write_text(content)
    result = eanbs("init", "work", "--data", "posts.csv", *options, cwd=tmp_path)
    assert (result.returncode, result.stderr.count("\n")) == (1, 1)
    assert advice in result.stderr
    assert not (tmp_path / "work").exists()


def test_a_weight_that_cannot_be_downloaded_gets_two_lines(scratch, tmp_path):
    class Refusing(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_error(403)

    Params.load(scratch.params).updated({"image.encoder": "vgg19", "image.weights": None}).save(scratch.params)
    dvc_setup.refresh(scratch)
    with http.server.HTTPServer(("127.0.0.1", 0), Refusing) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        hub = {
            "HF_ENDPOINT": f"http://127.0.0.1:{server.server_port}",
            "HF_HUB_OFFLINE": "0",
            "HF_HUB_CACHE": str(tmp_path),
        }
        result = eanbs("stage", "features", cwd=scratch.root, **hub)
        server.shutdown()
    assert (result.returncode, result.stderr.count("\n")) == (1, 2)
    assert "timm/vgg19.tv_in1k" in result.stderr
    assert "set image.weights" in result.stderr


def test_help_imports_no_heavy_library():
    imported = eanbs("--help", PYTHONPROFILEIMPORTTIME="1").stderr
    assert "typer" in imported
    assert not [name for name in ("numpy", "pyarrow", "onnxruntime", "torch", "dagster", "dvc") if name in imported]
