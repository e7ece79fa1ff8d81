"""One peer of `benchmarks.peers texts`, which runs this file in the peers' own environment."""

import os
import sys
from pathlib import Path

# No library may reach the hub or send telemetry. OpenVINO's is off where CI is set, and its module is hidden too.
os.environ.update(HF_HUB_OFFLINE="1", HF_HUB_DISABLE_TELEMETRY="1", ORT_DISABLE_TELEMETRY="1", CI="true")
sys.modules["openvino_telemetry"] = None

import joblib  # noqa: E402
import numpy as np  # noqa: E402
import pandas as pd  # noqa: E402

INT8 = "onnx/model_qint8_avx512_vnni.onnx"


def export(peer, weights, folder):
    from sentence_transformers import SentenceTransformer, export_dynamic_quantized_onnx_model

    model = SentenceTransformer(weights, backend=peer)
    model.max_seq_length = 128
    model.save_pretrained(str(folder / peer))
    if peer == "onnx":
        export_dynamic_quantized_onnx_model(model, "avx512_vnni", str(folder / peer))


def embed(peer, folder, texts):
    if peer == "fastembed":
        from fastembed import TextEmbedding
        from fastembed.common.model_description import ModelSource, PoolingType

        TextEmbedding.add_custom_model("int8", PoolingType.MEAN, False, ModelSource(hf="int8"), 384, model_file=INT8)
        model, order = (
            TextEmbedding("int8", specific_model_path=str(folder / "onnx")),
            np.argsort(list(map(len, texts))),
        )
        return np.array(list(model.embed([texts[at] for at in order], batch_size=32)))[np.argsort(order)]
    from sentence_transformers import SentenceTransformer

    options = {"file_name": INT8} if peer == "onnx" else {}
    return SentenceTransformer(str(folder / peer), backend=peer, model_kwargs=options).encode(texts)


def main(peer, folder, step, table, weights_or_out):
    folder, posts = Path(folder), pd.read_csv(table)
    if step == "score":
        p_fake = joblib.load(folder / f"{peer}.joblib").predict_proba(embed(peer, folder, posts["text"].tolist()))[:, 1]
        pd.DataFrame({"id": posts["id"], "p_fake": p_fake}).to_csv(weights_or_out, index=False)
        return
    from sklearn.linear_model import LogisticRegressionCV

    if peer != "fastembed" and not (folder / peer).exists():
        export(peer, weights_or_out, folder)
    model = LogisticRegressionCV(scoring="roc_auc", max_iter=1000)
    joblib.dump(
        model.fit(embed(peer, folder, posts["text"].tolist()), posts["label"] == "fake"), folder / f"{peer}.joblib"
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
