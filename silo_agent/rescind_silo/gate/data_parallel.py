"""One silo as several processes under torchrun, each with a device of its own.

The first is the agent. It alone holds the ledger, reads the data, samples and adds the noise, so a
step and its charge are what they would be without the others. Those only clip and sum the rows
that they are sent. Messages are safetensors: torch.distributed's own objects are pickles.
"""

import math
import os
import threading
from collections.abc import Iterable, Mapping
from datetime import timedelta
from typing import NoReturn

import numpy as np
import safetensors.torch
import torch
import torch.distributed as dist
from torch import Tensor

from rescind_core.errors import InputError
from rescind_learning.models.network import Network
from rescind_learning.training.dp_sgd import Vector
from rescind_learning.training.grad_sample import GradientSum
from rescind_learning.training.losses import Batch
from rescind_silo.gate.torch_models import Networks
from rescind_silo.gate.trials import try_made_up_rows
from rescind_silo.storage.state_dir import StateDir

_LEADER = 0
_IDLE = timedelta(days=3650)  # A helper waits for as long as the agent has no task.


def join() -> int:
    """Join the processes that torchrun has started, and return this one's rank."""
    if os.environ["WORLD_SIZE"] != os.environ["LOCAL_WORLD_SIZE"]:
        raise InputError(
            "A silo's processes pass rows to each other unencrypted, so they stay on one machine.",
            "Run torchrun with --standalone.",
        )
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    dist.init_process_group("gloo", timeout=_IDLE)
    return dist.get_rank()


class DataParallel:
    def __init__(self) -> None:
        self._helpers = range(1, dist.get_world_size())
        self._busy = threading.Lock()

    def add_up(
        self, job_digest: str, work: GradientSum, batches: Iterable[Batch], total: Vector
    ) -> None:
        order = {
            "job": torch.tensor(list(bytes.fromhex(job_digest)), dtype=torch.uint8),
            "weights": torch.from_numpy(work.weights),
        }
        if work.clip_norm is not None:
            order["clip_norm"] = torch.tensor(work.clip_norm, dtype=torch.float64)
        if work.trained is not None:
            order["trained"] = torch.from_numpy(work.trained)
        with self._busy:
            for helper in self._helpers:
                _send(order, helper)
            for batch in batches:
                own, *others = batch.split(math.ceil(len(batch) / dist.get_world_size()))
                for helper, part in zip(self._helpers, others, strict=False):
                    _send(part.tensors, helper)
                work.add(own, to=total)
            for helper in self._helpers:
                _send({}, helper)
                total += _receive(helper)["total"].numpy()


def run_helper(state_dir: StateDir) -> NoReturn:
    """Run a helper process, which clips and sums the gradients of the rows that it is sent.

    A message with the weights opens a step, batches follow, and an empty one asks for their sum.
    """
    builder, networks = Networks(state_dir, rank=dist.get_rank()), dict[str, Network]()
    while True:
        message = _receive(_LEADER)
        if "job" in message:
            digest = bytes(message["job"].tolist()).hex()
            if digest not in networks:
                networks = {digest: builder.build(state_dir.job(digest))}
            work = _work(message, networks[digest])
            total = np.zeros(work.network.trained if work.trained is None else len(work.trained))
        elif message:
            work.add(Batch(**message), to=total)
        else:
            # On a device that fails, the sum is zero. Ending here ends the task before its charge.
            try_made_up_rows(state_dir.job(digest).spec, work.network, work.weights, work.trained)
            _send({"total": torch.from_numpy(total)}, _LEADER)
            # No weights stay here, where sealing an erasure would not reach them.
            work.weights.fill(0)
            work.network.use(work.weights)
            total.fill(0)


def _work(order: Mapping[str, Tensor], network: Network) -> GradientSum:
    return GradientSum(
        network=network,
        weights=order["weights"].numpy(),
        clip_norm=order["clip_norm"].item() if "clip_norm" in order else None,
        trained=order["trained"].numpy() if "trained" in order else None,
    )


def _send(tensors: Mapping[str, Tensor], to: int) -> None:
    data = safetensors.torch.save({name: tensor.contiguous() for name, tensor in tensors.items()})
    dist.send(torch.tensor([len(data)]), to)
    dist.send(torch.frombuffer(bytearray(data), dtype=torch.uint8), to)


def _receive(sender: int) -> dict[str, Tensor]:
    length = torch.zeros(1, dtype=torch.int64)
    dist.recv(length, sender)
    data = torch.empty(int(length), dtype=torch.uint8)
    dist.recv(data, sender)
    return safetensors.torch.load(data.numpy().tobytes())
