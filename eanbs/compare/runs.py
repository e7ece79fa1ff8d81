"""Train one model once, or load the cached run."""

import json
import logging
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from functools import cache
from pathlib import Path
from zipfile import BadZipFile

import numpy as np
import polars as pl
import torch
from numpy.typing import NDArray
from scipy.special import expit

from eanbs.compare.plan import Trial
from eanbs.config import Params
from eanbs.curation.folds import groups_per_label
from eanbs.curation.shards import Shards
from eanbs.encoders.pretrained import Pretrained
from eanbs.encoders.table import TEXT_ENCODER
from eanbs.encoders.weights import Weights, find_weights
from eanbs.errors import EanbsError
from eanbs.metrics.classification import measure
from eanbs.metrics.records import ClassificationMetrics
from eanbs.model.features import PAPER_FEATURES, Feature
from eanbs.model.network import Eanbs
from eanbs.storage.files import atomic_path, scratch_folder
from eanbs.storage.hashing import digest, hash_file
from eanbs.storage.source_code import code_hash, with_imports
from eanbs.training.dataset import Dataset
from eanbs.training.encoding import encode_all, encoding_with
from eanbs.training.initial_state import InitialState
from eanbs.training.loop import Diverged, fit, predict, seed_training, training_device
from eanbs.workspace import Workspace
from eanbs_export.encoders.storing import store_encoders

log = logging.getLogger(__name__)

SHOWN_POSTS = 3000
"""The number of test posts whose text features are kept. Keys are hashes, so the first ones are a random sample."""
_CODE = (__name__, "eanbs.compare.parts", "eanbs.training.baselines")
"""A cached run is valid until one of these modules changes, or one that they import."""


@dataclass(frozen=True)
class Run:
    p_fake: NDArray[np.float64]
    """The test posts' probabilities."""
    validation: ClassificationMetrics
    history: list[dict[str, float]]
    text_features: NDArray[np.float32]
    """The test posts' text features, which only EANBS and its ablations have."""

    def save(self, path: Path) -> None:
        notes = json.dumps({"validation": self.validation.model_dump(), "history": self.history})
        with atomic_path(path) as draft, draft.open("wb") as file:
            np.savez(file, allow_pickle=False, p_fake=self.p_fake, text_features=self.text_features, notes=notes)

    @classmethod
    def load(cls, path: Path) -> "Run":
        with np.load(path, allow_pickle=False) as file:
            notes = json.loads(file["notes"].item())
            return cls(
                file["p_fake"], ClassificationMetrics(**notes["validation"]), notes["history"], file["text_features"]
            )


class Runner:
    """Trains each model on the training split, with early stopping on the validation split."""

    def __init__(self, workspace: Workspace, params: Params, check_inputs: Callable[[], None]) -> None:
        """Open the workspace's features. `check_inputs` raises if they have changed, so that no such run is cached."""
        self._workspace, self._params, self._check_inputs = workspace, params, check_inputs
        dataset = Dataset.open(workspace).with_features(PAPER_FEATURES)
        is_copy = pl.col("seen") & (pl.col("split") == "test")
        if len(dataset.features) == 1:  # No post has an image, but the baselines still have image layers.
            blank = {Feature("regions", "image", 1): np.zeros((1, 49, 1), np.float16)}
            dataset = replace(dataset, features=dataset.features | blank)
        self.dataset, self.left_out = dataset.where(~is_copy), len(dataset.where(is_copy))
        if not groups_per_label(self.dataset.in_split("test").posts):
            raise EanbsError("Without the copies of training posts, the test split lacks a label. Use another split.")
        files = [workspace.grouped, workspace.splits, *sorted(workspace.features.iterdir())]
        self._basis = [code_hash(*with_imports(_CODE)), *map(hash_file, files)]
        self.encoder = cache(self._encoder)
        self._dataset, self._initial_state = cache(self._with_encoder), cache(self._learn_initial_state)

    def run(self, trial: Trial) -> Run:
        """Train a model, or load its cached run. Raises `Diverged` if the loss is not finite."""
        rate = trial.learning_rate or self._params.train.learning_rate
        params = self._params.updated({"seed": trial.seed, "train.learning_rate": rate, "train.hide_modality": 0})
        encoder = trial.model.text_encoder and self.encoder(trial.model.text_encoder).revision
        settings = params.model_dump(
            include={"seed", "model", "train"}, exclude={"train": {"folds", "verdict_precision", "confidence"}}
        )
        key = digest(ascii((self._basis, trial.model.source, encoder, settings, trial.optimiser)).encode())
        path = self._workspace.runs / f"{trial.model.name}-{trial.seed}-{key}.npz"
        with suppress(OSError, EOFError, ValueError, KeyError, BadZipFile):  # It has not been run, or is damaged.
            return Run.load(path)
        how = f", {trial.optimiser} at {rate:g}" if trial.model.network else ""
        log.info("Training %s with seed %d%s", trial.model.name, trial.seed, how)
        run = self._train(trial, params)
        self._check_inputs()
        path.parent.mkdir(exist_ok=True)
        run.save(path)
        return run

    def _train(self, trial: Trial, params: Params) -> Run:
        dataset = self._dataset(trial.model.text_encoder)
        training, validation, test = map(dataset.in_split, ("train", "val", "test"))
        history, features = [], np.empty(0, np.float32)
        if trial.model.network:
            state = self._initial_state(trial.model.text_encoder, trial.seed)
            seed_training(trial.seed)
            network = trial.model.network(state.sizes, params)
            state.apply(network)
            history = fit(
                network.to(training_device()), training, state.events, validation, params.train, trial.optimiser
            )
            held_out, p_fake = (expit(predict(network, side).astype(float)) for side in (validation, test))
            if isinstance(network, Eanbs):
                features = _text_features(network, test, 2 * params.model.joint_size)
        else:
            assert trial.model.predict
            posts = pl.concat([validation.posts, test.posts]).select("text", "words", "image")
            answers = np.asarray(
                trial.model.predict(training.posts.select("text", "words", "image", "label"), posts), float
            )
            held_out, p_fake = np.split(answers, [len(validation)])
        if p_fake.shape != (len(test),) or not all(0 <= each <= 1 for each in (*held_out, *p_fake)):
            raise Diverged(f"{trial.model.name} did not give one probability for each post.")
        return Run(p_fake, measure(validation.labels, held_out), list(map(asdict, history)), features)

    def _learn_initial_state(self, encoder: str | None, seed: int) -> InitialState:
        return InitialState.learn(self._dataset(encoder).in_split("train"), self._params.updated({"seed": seed}))

    def _encoder(self, name: str) -> Weights:
        try:
            return find_weights(name, self._workspace.root, "TEXT_ENCODER in a copy of the model's file")
        except EanbsError as error:
            raise EanbsError(f"{error} Or leave the model out, by naming the others with --model.") from error

    def _with_encoder(self, name: str | None) -> Dataset:
        if not name:
            return self.dataset
        pretrained = [Pretrained(TEXT_ENCODER, self.encoder(name), self._params.text.max_tokens)]
        rows = self.dataset.posts.filter(pl.col("text_row") > 0).unique("text_row").sort("text_row")
        with (
            scratch_folder(self._workspace.scratch) as folder,
            encoding_with(folder, store_encoders(folder, pretrained), pretrained) as (encoders, runners),
        ):
            read_file = Shards(self._workspace.images).content
            outputs = encode_all(encoders[TEXT_ENCODER.name], ["", *rows["cleaned"]], read_file, runners)
            encoded = np.stack([output["text_vector"].astype(np.float16) for output in outputs])
        vectors = np.zeros((len(self.dataset.stored("text_vector")), encoded.shape[1]), np.float16)
        vectors[[0, *rows["text_row"]]] = encoded
        text_vector = Feature("text_vector", "text", vectors.shape[1])
        return replace(
            self.dataset, features={text_vector: vectors, **self.dataset.with_features(["regions"]).features}
        )


@torch.no_grad()
def _text_features(network: Eanbs, test: Dataset, width: int) -> NDArray[np.float32]:
    """Return the paper's T, the text's part of the fused vector, for the first test posts."""
    batches = test.head(SHOWN_POSTS).batches(training_device())
    return torch.cat([network.fuse(inputs)[:, :width].cpu() for inputs in batches]).numpy()
