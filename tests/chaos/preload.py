"""What the fork server does once, and each process would otherwise spend seconds on."""

import gc
import importlib
import pkgutil

import torch

from rescind_learning.models.factory import build_network
from rescind_learning.models.layout import ModelFiles
from rescind_learning.training.validation import require_trainable
from rescind_silo.gate import trials
from tests.chaos import tripwire
from tests.chaos.lifecycle_points import SPEC

for name in ("rescind", "rescind_coordinator", "rescind_silo"):  # Commands import these late.
    for module in pkgutil.walk_packages(importlib.import_module(name).__path__, f"{name}."):
        if not any(part in module.name for part in ("__main__", "migrations", "simulation")):
            importlib.import_module(module.name)
torch.set_num_threads(1)
tripwire.warm_up(SPEC)
require_trainable(SPEC.model, SPEC.data, ModelFiles())  # A first step imports much of torch.
network = build_network(SPEC.model, SPEC.data)
trials.try_made_up_rows(SPEC, network, network.current())
gc.freeze()
