"""The training loop, and the device on which it runs."""

import copy
import logging
import math
import os
from dataclasses import dataclass
from functools import cache

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn
from torch.nn import functional
from tqdm import trange

from eanbs.config import Train
from eanbs.errors import EanbsError
from eanbs.model.features import Inputs
from eanbs.model.network import Classifier
from eanbs.runtime import Device, NoCuda, chosen_device, start_on
from eanbs.training.dataset import Dataset

log = logging.getLogger(__name__)

OPTIMISERS = {"adam": torch.optim.Adam, "sgd": torch.optim.SGD}


class Diverged(EanbsError):
    pass


@dataclass(frozen=True)
class Epoch:
    epoch: int
    train_loss: float
    val_loss: float
    val_accuracy: float
    event_loss: float
    learning_rate: float


def seed_training(seed: int) -> None:
    if training_device().type == "cuda":
        os.environ.setdefault("CUBLAS_WORKSPACE_CONFIG", ":4096:8")  # Required for deterministic cuBLAS.
        torch.use_deterministic_algorithms(True, warn_only=True)
    torch.manual_seed(seed)


def fit(
    network: Classifier,
    training: Dataset,
    events: Tensor,
    validation: Dataset,
    settings: Train,
    optimiser_name: str = "adam",
) -> list[Epoch]:
    """Train a network with early stopping, and restore the weights with the lowest validation loss."""
    device = next(network.parameters()).device
    labels = torch.tensor(training.labels, dtype=torch.float32)
    steps = settings.epochs * math.ceil(len(training) / settings.batch_size)
    optimiser = OPTIMISERS[optimiser_name](network.parameters(), settings.learning_rate, fused=True)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: (1 + 10 * step / steps) ** -0.75)
    history: list[Epoch] = []
    for number in trange(1, settings.epochs + 1, desc="Epochs", mininterval=2, leave=False):
        network.train()
        totals = {"label": 0.0, "event": 0.0}
        for rows in torch.randperm(len(training)).split(settings.batch_size):
            inputs = modality_dropout(training.inputs(rows.numpy(), device), settings.hide_modality)
            losses = network.losses(inputs, labels[rows].to(device), events[rows].to(device))
            loss = torch.stack(list(losses.values())).sum()
            _require_finite(loss.item(), number)
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            schedule.step()
            for name in totals.keys() & losses.keys():
                totals[name] += losses[name].item() * len(rows) / len(training)
        logits = torch.from_numpy(predict(network, validation))
        truth = torch.tensor(validation.labels).float()
        val_loss = _require_finite(functional.binary_cross_entropy_with_logits(logits, truth).item(), number)
        accuracy = ((logits >= 0) == truth).float().mean().item()
        rate = optimiser.param_groups[0]["lr"]
        history.append(Epoch(number, totals["label"], val_loss, accuracy, totals["event"], rate))
        log.debug("Epoch %d: training loss %.4f, validation loss %.4f", number, totals["label"], val_loss)
        if (since_best := number - best_epoch(history).epoch) == 0:
            best = copy.deepcopy(network.state_dict())
        elif since_best >= settings.patience:
            break
    network.load_state_dict(best)
    return history


def best_epoch(history: list[Epoch]) -> Epoch:
    return min(history, key=lambda epoch: epoch.val_loss)


def modality_dropout(inputs: Inputs, rate: float) -> Inputs:
    """Apply modality dropout: mask the text or the image in a share `rate` of the posts that have both."""
    both = inputs["text_mask"] * inputs["image_mask"] > 0
    draw = torch.rand(len(both)).to(both.device)
    text, image = both & (draw < rate / 2), both & (draw > 1 - rate / 2)
    return {**inputs, "text_mask": inputs["text_mask"] * ~text, "image_mask": inputs["image_mask"] * ~image}


@torch.no_grad()
def predict(network: nn.Module, dataset: Dataset) -> NDArray[np.float32]:
    network.eval()
    device = next(network.parameters()).device
    return torch.cat([torch.empty(0), *(network(inputs).cpu() for inputs in dataset.batches(device))]).numpy()


def _require_finite(loss: float, epoch: int) -> float:
    if not math.isfinite(loss):
        raise Diverged(f"The loss is {loss} in epoch {epoch}. Lower train.learning_rate.")
    return loss


@cache
def training_device() -> torch.device:
    def warm_up(device: Device) -> torch.device:
        """Return the device after running a few kernels, since PyTorch reports even an unsupported GPU as available."""
        if device == "cuda":
            if not torch.cuda.is_available():
                raise NoCuda("PyTorch finds no GPU that it can use")
            ones = torch.ones(1, 2, 2, device=device)
            (torch.nn.functional.conv1d(ones, ones) @ ones[:, :1]).sum().item()
        return torch.device(device)

    return start_on(chosen_device(), warm_up)
