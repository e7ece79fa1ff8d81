"""Train EANBS on the stored features."""

import polars as pl

from eanbs.config import Params
from eanbs.model.encoders import best_device
from eanbs.model.network import Eanbs
from eanbs.model.predictor import Blueprint, Predictor
from eanbs.training.dataset import Dataset
from eanbs.training.loop import best_epoch, fit, make_repeatable
from eanbs.training.start import Start
from eanbs.workspace import Summary, Workspace


def run(workspace: Workspace, params: Params) -> Summary:
    dataset = Dataset.open(workspace)
    training, validation = dataset.side("train"), dataset.side("val")
    make_repeatable(params.seed)
    start = Start.learn(training, params)
    network = Eanbs(start.sizes, params.model, params.train.adversary)
    start.apply(network)
    device = best_device()
    history = fit(network.to(device), training, start.events, validation, params.train)

    modalities = [name for name in ("text", "image") if (training.posts[f"{name}_row"] > 0).any()]
    blueprint = Blueprint(sizes=start.sizes, model=params.model, modalities=modalities)
    Predictor(blueprint, network.cpu()).save(workspace.model)
    pl.DataFrame(history).write_csv(workspace.loss)
    best = best_epoch(history)
    return {"posts": len(training), "best_epoch": best.epoch, "val_loss": best.val_loss, "device": device.type}
