"""A bundle in Node.js, Spark, a process pool and Triton's schema."""

import json
import multiprocessing
import os
import pickle
import re
import shutil
import subprocess
import sys

import polars as pl
import pytest

from eanbs import Detector, EanbsError, Matcher
from tests.helpers import text_posts, write_table
from tests.system.commands import ROOT, eanbs, run

PACKAGING = ["RT @town: {}", "{} https://t.co/aB3", "{} &amp; more…\n#flood", "<p>{}</p>", "{}"]
UV = os.environ.get("UV", "uv")
_ON_SPARK = """
import json, pathlib
from pyspark.sql import SparkSession
settings = {{"spark.ui.enabled": False, "spark.driver.host": "127.0.0.1"}}
spark = SparkSession.builder.master("local[2]").config(map=settings).getOrCreate()
posts = spark.createDataFrame({rows!r}, ["id", "text"])
{example}
pathlib.Path({out!r}).write_text(json.dumps([row.asDict() for row in scores.collect()]))
"""
_SCHEMA_CHECK = """
import sys
from google.protobuf import text_format
from tritonclient.grpc.model_config_pb2 import ModelConfig
for path in sys.argv[1:]:
    print(*sorted(each.name for each in text_format.Parse(open(path).read(), ModelConfig()).input))
"""


@pytest.fixture(scope="module")
def scored(finished, tmp_path_factory):
    """Raw texts, with the scores of `eanbs score`."""
    folder = tmp_path_factory.mktemp("scored")
    rows = [{"id": row["id"], "text": PACKAGING[n % 5].format(row["text"])} for n, row in enumerate(text_posts(40, 3))]
    table = write_table(folder / "posts.csv", [*rows, {"id": "link", "text": "https://t.co/x"}])
    eanbs("score", table, "--model", finished / "bundle", "--out", folder / "scores.parquet", "--keep", "text")
    return pl.read_parquet(folder / "scores.parquet")


def assert_same(scores, scored, tolerance=1e-6):
    assert [each["p_fake"] for each in scores] == pytest.approx(scored["p_fake"].to_list(), abs=tolerance)
    assert [each["verdict"] for each in scores] == scored["verdict"].to_list()


def test_node_scores_raw_texts_with_only_onnxruntime_and_tokenizers(finished, scored, tmp_path):
    folder = shutil.copytree(ROOT / "infra/node", tmp_path / "node", ignore=shutil.ignore_patterns("node_modules"))
    run("npm", "install", "--ignore-scripts", "--no-audit", "--no-fund", "--no-update-notifier", cwd=folder)
    lines = scored["id", "text"].write_ndjson()
    output = subprocess.check_output(["node", folder / "score.js", finished / "bundle"], input=lines, text=True)
    assert_same(list(map(json.loads, output.splitlines())), scored, tolerance=0.01)


def test_the_manuals_spark_example_gives_the_commands_scores(finished, scored, tmp_path):
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/integrating.md").read_text(), re.DOTALL)
    example, out = next(each for each in examples if "mapInPandas" in each), tmp_path / "scores.json"
    program = _ON_SPARK.format(rows=scored["id", "text"].rows(), example=example, out=str(out))
    # Spark is laid over the environment for this run alone, since Great Expectations imports it wherever it finds it.
    with_spark = [UV, "run", "-q", "--project", ROOT, "--no-sync", "--with", "pyspark>=4.3,<5", "python"]
    environment = os.environ | {"SPARK_LOCAL_IP": "127.0.0.1", "PYSPARK_PYTHON": "python"}
    run(*with_spark, "-c", program, cwd=finished.parent, env=environment)
    assert_same(json.loads(out.read_text()), scored)


@pytest.mark.parametrize("start", ["spawn", "forkserver"])
def test_a_process_pool_scores_and_matches_and_refuses_a_changed_bundle(finished, index, scored, tmp_path, start):
    bundle = shutil.copytree(finished / "bundle", tmp_path / "bundle")
    detector, stale = Detector.load(bundle), Detector.load(bundle, fake_share=0.3)
    assert len(pickle.dumps(detector)) < 1000
    with multiprocessing.get_context(start).Pool(2) as pool:
        scores = pool.map(detector.predict, scored["text"])
        assert_same([{"p_fake": each.p_fake, "verdict": each.verdict} for each in scores], scored)
        assert pool.apply(Matcher.load(index).match, ["Green tea cures colds"])[0].fact_check == "tea"
        with (bundle / "manifest.json").open("a") as manifest:
            manifest.write("\n")
        with pytest.raises(EanbsError, match="not the bundle that this job started with"):
            pool.map(stale.predict, ["A text"])


def test_tritons_schema_takes_the_written_repository_and_the_committed_one(finished, tmp_path):
    run(sys.executable, ROOT / "infra/triton/write_repository.py", finished / "bundle", tmp_path, "model.fp16.onnx")
    load = "import sys, eanbs.runtime as r, pathlib; r.Graph(pathlib.Path(sys.argv[1]), 'cpu')"
    run(sys.executable, "-c", load, tmp_path / "eanbs/1/model.onnx")
    configurations = (folder / "eanbs/config.pbtxt" for folder in (tmp_path, ROOT / "infra/triton/models"))
    # Its client needs other releases of protobuf and ml_dtypes than ours.
    isolated = [UV, "run", "-q", "--isolated", "--no-project", "--with", "tritonclient[grpc]"]
    written, committed = run(*isolated, "python", "-c", _SCHEMA_CHECK, *configurations).splitlines()
    assert written == committed == "attention_mask caption_ids image_mask input_ids pixel_values text_mask"
