"""Time a whole step of DP-SGD, with sampling and noise, in Rescind and in every mode of Opacus.

Opacus uses its own Poisson loader and torch's generator. Rescind uses its secure generator.
"""

import json
import statistics
import time
import warnings
from collections.abc import Callable

import numpy as np
import torch
from opacus import PrivacyEngine
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

from rescind_crypto.mechanism import Mechanism
from rescind_learning.data.persons import Persons, Rows
from rescind_learning.labels.classification import Classification
from rescind_learning.models.network import Network
from rescind_learning.training.dp_sgd import LocalTraining

BATCH, STEPS, TURNS = 256, 40, 7
MODES = ("ghost", "hooks", "functorch", "ew")
Epoch = Callable[[], object]


def mlp() -> nn.Module:
    return nn.Sequential(
        nn.Linear(100, 256), nn.ReLU(), nn.Linear(256, 128), nn.ReLU(), nn.Linear(128, 2)
    )


def lenet5() -> nn.Module:
    return nn.Sequential(
        *(nn.Conv2d(1, 6, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(6, 16, 5), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()),
        *(nn.Linear(400, 120), nn.ReLU(), nn.Linear(120, 84), nn.ReLU(), nn.Linear(84, 10)),
    )


def rescind(module: nn.Module, inputs: torch.Tensor, labels: torch.Tensor) -> Epoch:
    network, everyone = Network(module, Classification("y", {})), np.ones(len(labels), np.bool_)
    rows = Rows(inputs=inputs.numpy(), labels=labels.numpy(), forget=~everyone)
    persons, weights = Persons(rows, np.arange(len(labels)), everyone), network.current()
    training = LocalTraining(
        network=network,
        mechanism=Mechanism(noise_multiplier=1, sample_rate=1 / STEPS, steps=STEPS),
        clip_norm=1.0,
        learning_rate=0.1,
        public_size=len(labels),
    )
    return lambda: training.update(weights, persons)


def opacus(module: nn.Module, inputs: torch.Tensor, labels: torch.Tensor, mode: str) -> Epoch:
    criterion = nn.CrossEntropyLoss()
    module, optimiser, *ghost_criterion, loader = PrivacyEngine().make_private(
        module=module,
        optimizer=torch.optim.SGD(module.parameters(), lr=0.1),
        criterion=criterion,
        data_loader=DataLoader(TensorDataset(inputs, labels), batch_size=BATCH),
        noise_multiplier=1,
        max_grad_norm=1,
        grad_sample_mode=mode,
    )
    (loss,) = ghost_criterion or [criterion]

    def epoch() -> None:
        for x, y in loader:
            optimiser.zero_grad(set_to_none=True)
            loss(module(x), y).backward()
            optimiser.step()

    return epoch


def measure(make: Callable[[], nn.Module], shape: tuple[int, ...], classes: int) -> dict[str, int]:
    """Return the examples per second of CPU time. They take turns, after one turn to warm up."""
    data = torch.rand(BATCH * STEPS, *shape), torch.randint(classes, (BATCH * STEPS,))
    epochs = {"rescind": rescind(make(), *data)} | {m: opacus(make(), *data, m) for m in MODES}
    seconds: dict[str, list[float]] = {name: [] for name in epochs}
    for _ in range(1 + TURNS):
        for name, epoch in epochs.items():
            start = time.process_time()
            epoch()
            seconds[name].append(time.process_time() - start)
    return {name: round(BATCH * STEPS / statistics.median(s[1:])) for name, s in seconds.items()}


if __name__ == "__main__":
    torch.set_num_threads(1)
    warnings.simplefilter("ignore")
    rates = {"mlp": measure(mlp, (100,), 2), "cnn": measure(lenet5, (1, 28, 28), 10)}
    ratios = {
        f"{model}_vs_opacus": round(rate["rescind"] / max(rate[mode] for mode in MODES), 2)
        for model, rate in rates.items()
    }
    print(json.dumps(ratios | {"examples_per_second": rates}))
