"""Train one model once, or find that it has been."""

import json
import logging
from dataclasses import asdict, dataclass, replace
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import polars as pl
import torch
from numpy.typing import NDArray
from scipy.special import expit

import eanbs
from eanbs.bundle import hash_file
from eanbs.cache import digest
from eanbs.compare.plan import Trial
from eanbs.config import Params
from eanbs.errors import EanbsError
from eanbs.model.encoders import TextEncoder, best_device, load_tokenizer
from eanbs.model.network import Eanbs
from eanbs.model.towers import Tower
from eanbs.model.weights import Weights, find_weights
from eanbs.preprocessing.inputs import Preprocessor
from eanbs.training.dataset import Dataset
from eanbs.training.features import encode_texts
from eanbs.training.loop import Diverged, fit, make_repeatable, predict
from eanbs.training.metrics import measure
from eanbs.training.start import Start
from eanbs.workspace import Workspace

log = logging.getLogger(__name__)

SHOWN_POSTS = 3000
"""The test posts whose text features are kept. Keys are hashes, so the first ones are a fair sample."""
_CODE = ("model/*.py", "training/*.py", "preprocessing/*.py", "compare/parts.py", "compare/runs.py")


@dataclass(frozen=True)
class Run:
    p_fake: NDArray[np.float64]
    """Of the test posts."""
    validation: dict[str, Any]
    history: list[dict[str, float]]
    text_features: NDArray[np.float32]
    """Of EANBS and its ablations alone."""

    def save(self, path: Path) -> None:
        notes = json.dumps({"validation": self.validation, "history": self.history})
        with (draft := path.with_suffix(".part")).open("wb") as file:
            np.savez(file, allow_pickle=False, p_fake=self.p_fake, text_features=self.text_features, notes=notes)
        draft.replace(path)

    @classmethod
    def load(cls, path: Path) -> "Run":
        with np.load(path, allow_pickle=False) as file:
            return cls(file["p_fake"], text_features=file["text_features"], **json.loads(file["notes"].item()))


class Runner:
    """Every model learns from the training split, and stops early on the validation split."""

    def __init__(self, workspace: Workspace, params: Params) -> None:
        self._workspace, self._params = workspace, params
        whole = Dataset.open(workspace)
        self.dataset = replace(whole, features={name: whole.features[name] for name in ("text_vector", "regions")})
        code = [path for pattern in _CODE for path in sorted(Path(eanbs.__file__).parent.glob(pattern))]
        files = [workspace.grouped, workspace.splits, *sorted(workspace.features.iterdir()), *code]
        self._basis = [hash_file(path) for path in files]
        self.encoder = cache(self._encoder)
        self._dataset, self._start = cache(self._with_encoder), cache(self._learn_start)

    def run(self, trial: Trial) -> Run:
        """Raises `Diverged` if the loss stops being a number."""
        rate = trial.learning_rate or self._params.train.learning_rate
        params = self._params.updated({"seed": trial.seed, "train.learning_rate": rate, "train.hide_modality": 0})
        encoder = trial.model.text_encoder and self.encoder(trial.model.text_encoder).revision
        settings = params.model_dump(include={"seed", "model", "train"}, exclude={"train": {"folds", "precision"}})
        key = digest(ascii((self._basis, trial.model.source, encoder, settings, trial.optimiser)).encode())
        path = self._workspace.runs / f"{trial.model.name}-{trial.seed}-{key}.npz"
        if not path.exists():
            how = f", {trial.optimiser} at {rate:g}" if trial.model.network else ""
            log.info("Training %s with seed %d%s", trial.model.name, trial.seed, how)
            path.parent.mkdir(exist_ok=True)
            self._train(trial, params).save(path)
        return Run.load(path)

    def _train(self, trial: Trial, params: Params) -> Run:
        dataset = self._dataset(trial.model.text_encoder)
        training, validation, test = map(dataset.side, ("train", "val", "test"))
        history, features = [], np.empty(0, np.float32)
        if trial.model.network:
            start = self._start(trial.model.text_encoder, trial.seed)
            make_repeatable(trial.seed)
            network = trial.model.network(start.sizes, params)
            start.apply(network)
            history = fit(network.to(best_device()), training, start.events, validation, params.train, trial.optimiser)
            held_out, p_fake = (
                expit(predict(network, side, ngrams=False).astype(float)) for side in (validation, test)
            )
            if isinstance(network, Eanbs):
                features = _text_features(network, test, 2 * params.model.joint_size)
        else:
            assert trial.model.predict
            posts = pl.concat([validation.posts, test.posts]).select("text", "image")
            answers = np.asarray(trial.model.predict(training.posts.select("text", "image", "label"), posts), float)
            held_out, p_fake = np.split(answers, [len(validation)])
        if p_fake.shape != (len(test),) or not ((p_fake >= 0) & (p_fake <= 1)).all():
            raise Diverged(f"{trial.model.name} did not give one probability for each post.")
        return Run(p_fake, measure(validation.labels, held_out), list(map(asdict, history)), features)

    def _learn_start(self, encoder: str | None, seed: int) -> Start:
        return Start.learn(self._dataset(encoder).side("train"), self._params.updated({"seed": seed}))

    def _encoder(self, name: str) -> Weights:
        try:
            return find_weights(name, self._workspace.root, "TEXT_ENCODER in a copy of the model's file")
        except EanbsError as error:
            raise EanbsError(f"{error} Or leave the model out, by naming the others with --model.") from error

    def _with_encoder(self, name: str | None) -> Dataset:
        if not name:
            return self.dataset
        weights = self.encoder(name)
        with TemporaryDirectory() as folder:
            load_tokenizer(weights, self._params.text.max_tokens).save(f"{folder}/tokenizer.json")
            preprocessor = Preprocessor(Path(folder), self.dataset.preprocessor.format)
        rows = self.dataset.posts.filter(pl.col("text_row") > 0).unique("text_row").sort("text_row")
        encoded = encode_texts(
            Tower(weights, cache(lambda: TextEncoder(weights))), preprocessor, ["", *rows["cleaned"]]
        )
        vectors = np.stack([each["text_vector"] for each in encoded])
        return replace(self.dataset, features=self.dataset.features | {"text_vector": vectors})


@torch.no_grad()
def _text_features(network: Eanbs, test: Dataset, width: int) -> NDArray[np.float32]:
    """T, the start of the fused vector."""
    batches = replace(test, posts=test.posts.head(SHOWN_POSTS)).batches(best_device(), ngrams=False)
    return torch.cat([network.fuse(inputs)[:, :width].cpu() for inputs in batches]).numpy()
