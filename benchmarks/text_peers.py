"""Texts alone, from a file to scores, beside what a user would assemble from the same encoder and scikit-learn.

python -m benchmarks.text_peers DATA DIR PYTHON

DIR is that of `benchmarks.against_release`, whose `first_run` has trained on 1,000 posts of covid2021. PYTHON is that
of another environment, with sentence-transformers[onnx,openvino], fastembed and pandas, since they need an older
transformers. Each peer learns from the posts that our model learnt from, and all score covid2021/test.csv.
"""

import sys
from pathlib import Path

import polars as pl
from sklearn.metrics import roc_auc_score

from benchmarks.measure import BIN, measure
from eanbs.config import Text
from eanbs.encoders.weights import find_weights

PEERS = {
    "onnx": "sentence-transformers, ONNX int8",
    "openvino": "sentence-transformers, OpenVINO bf16",
    "fastembed": "fastembed, with that int8 graph",
}


def main(data, folder, python):
    work, test = folder / "now/texts", pl.read_csv(data / "covid2021/test.csv")
    learnt = pl.read_parquet(work / "artifacts/splits.parquet").filter(pl.col("split") != "test")["id"]
    posts = pl.read_csv(folder / "texts.csv", infer_schema=False)
    posts.filter(pl.col("id").is_in(learnt.implode())).write_csv(training := folder / "learnt.csv")
    table, out, program = folder / "to score.csv", folder / "text scores.csv", Path(__file__).with_name("text_peer.py")
    commands = {"eanbs": (BIN / "eanbs", "score", table, "--model", work / "bundle", "--out", out)}
    weights = find_weights(Text().encoder, folder, "text.encoder").path
    for peer, title in PEERS.items():
        if not (folder / f"text peers/{peer}.joblib").exists():
            measure(python, "-P", program, peer, folder / "text peers", "fit", training, weights)
        commands[title] = (python, "-P", program, peer, folder / "text peers", "score", table, out)
    for title, command in commands.items():
        seconds = []
        for part in (test.head(1), test):
            part.write_csv(table)
            seconds.append(measure(*command).seconds)
        rate, auc = (
            len(test) / (seconds[1] - seconds[0]),
            roc_auc_score(test["label"] == "fake", pl.read_csv(out)["p_fake"]),
        )
        print(
            f"{title}: {seconds[1]:.1f} s for {len(test):,}, {rate:.0f} posts/s after the start, AUC {auc:.3f}",
            flush=True,
        )


if __name__ == "__main__":
    main(*(Path(each).absolute() for each in sys.argv[1:]))
