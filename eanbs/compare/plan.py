"""Which runs a comparison needs."""

import inspect
import runpy
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from eanbs.errors import EanbsError

MODELS = (
    *("majority", "tfidf", "textual", "visual"),
    *("vqa", "neuraltalk", "att_rnn", "eann", "mvae", "bdann", "roberta_cnn", "mean"),
    *("eanbs", "no_similarity", "no_bert", "no_adversary"),
)
STUDIES = ("events", "learning_rate", "optimiser")
LEARNING_RATES = (0.0001, 0.001, 0.01, 0.1)


@dataclass(frozen=True)
class ComparedModel:
    name: str
    source: str
    title: str = field(compare=False)
    note: str = field(compare=False)
    network: Callable[..., Any] | None = field(compare=False)
    predict: Callable[..., Any] | None = field(compare=False)
    text_encoder: str | None = field(compare=False)

    @classmethod
    def load(cls, name: str, base: Path = Path()) -> "ComparedModel":
        """Load one of `MODELS`, or a Python file like theirs."""
        path = Path(__file__).with_name("models") / f"{name}.py" if name in MODELS else base / name
        if path.suffix != ".py" or not path.is_file():
            raise EanbsError(f"There is no model {name!r}. Name a .py file, or choose from: {', '.join(MODELS)}.")
        if name not in MODELS and path.stem in MODELS:
            raise EanbsError(f"{path} has the name of a built-in model. Rename it.")
        defined = runpy.run_path(str(path))
        if ("Network" in defined) == ("predict" in defined):
            raise EanbsError(f"{path} must define either a class `Network` or a function `predict`.")
        title, _, note = inspect.cleandoc(defined["__doc__"] or path.stem).partition("\n")
        parts = (defined.get(each) for each in ("Network", "predict", "TEXT_ENCODER"))
        return cls(path.stem, path.read_text(encoding="utf-8"), title, " ".join(note.split()), *parts)


@dataclass(frozen=True)
class Trial:
    model: ComparedModel
    seed: int
    learning_rate: float | None = None
    """If set, overrides the workspace's learning rate."""
    optimiser: str = "adam"


@dataclass(frozen=True)
class Plan:
    models: list[ComparedModel]
    seeds: list[int]
    studies: dict[str, list[Trial]]

    @classmethod
    def of(cls, names: Sequence[str], seeds: Sequence[int], studies: Sequence[str], base: Path = Path()) -> "Plan":
        if unknown := set(studies) - set(STUDIES):
            raise EanbsError(f"There is no study {min(unknown)!r}. Choose from: {', '.join(STUDIES)}.")
        if not all(0 <= seed < 2**32 for seed in seeds):
            raise EanbsError("A seed must lie between 0 and 2³² − 1.")
        models = [ComparedModel.load(name, base) for name in dict.fromkeys(names or MODELS)]
        if min(len({model.name for model in models}), len({model.title for model in models})) < len(models):
            raise EanbsError("Two models have the same file name, or the same title in their docstrings. Change one.")
        seeds = list(dict.fromkeys(seeds))
        eanbs, plain = ComparedModel.load("eanbs"), ComparedModel.load("no_adversary")
        trials = {
            "events": [Trial(model, seed) for model in (eanbs, plain) for seed in seeds],
            "learning_rate": [Trial(eanbs, seeds[0], rate) for rate in LEARNING_RATES],
            "optimiser": [Trial(eanbs, seeds[0], optimiser=name) for name in ("adam", "sgd")],
        }
        return cls(models, seeds, {name: trials[name] for name in studies or (() if names else STUDIES)})

    @property
    def table(self) -> list[Trial]:
        return [Trial(model, seed) for seed in self.seeds for model in self.models]
