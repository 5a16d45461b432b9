"""Trying a job's model on this silo's device, so that no budget is spent on one that fails.

A row on which a plug-in fails counts as zero. Were that true of every row, the silo would release
pure noise and be charged for it.
"""

import logging
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np
import torch
from numpy.typing import NDArray

from rescind_core.errors import InputError, ProtocolError
from rescind_learning.data.encoding import Encoder
from rescind_learning.models.devices import find_device
from rescind_learning.models.factory import build_network
from rescind_learning.models.layout import ModelFiles, Weights
from rescind_learning.models.network import Network
from rescind_learning.spec.job_file import Spec
from rescind_learning.training import trial
from rescind_learning.training.validation import require_trainable
from rescind_proto import pb
from rescind_silo.refusal import RefusalError
from rescind_silo.storage.state_dir import StateDir

_ROWS_FOR_A_PLUGIN, _ROWS_FOR_A_BUILT_IN = 16, 2

log = logging.getLogger(__name__)


def require_to_run(state_dir: StateDir, spec: Spec, encoder: Encoder | None) -> None:
    """Try a job before it is approved: on made-up inputs, on the device, and on any rows given."""
    files = ModelFiles(code=state_dir.models.plugins.code_for(spec.model))
    require_trainable(spec.model, spec.data, files)
    device = find_device(state_dir.settings().device)
    network = build_network(spec.model, spec.data, files=files)
    try:
        network.move_to(device)
        try_made_up_rows(spec, network, network.current())
    except Exception as error:
        raise InputError(
            f"The model does not run on the device {device} of {state_dir.name}: "
            f"{type(error).__name__}: {error}",
            "Fix the driver or free some memory, or choose the device cpu with `rescind silo "
            "policy --device cpu`.",
        ) from None
    # Encoded rows are bounded, and every built-in layer takes them.
    if spec.model.plugin is None or encoder is None:
        return
    labels, source = encoder.labels(), encoder.source
    labelled = encoder.label.is_present(labels).nonzero()[0]
    if found := trial.first_failure(network, encoder.rows, labels, labelled):
        row, failure = found
        raise InputError(
            f"The plug-in {spec.model.plugin.name!r} fails on {source.path}, {source.unit} "
            f"{source.lines[row]}: {type(failure).__name__}: {failure}",
            "Have its authors fix it, and have the job submitted with its new model.plugin.sha256.",
        )


def try_made_up_rows(
    spec: Spec, network: Network, weights: Weights, trained: NDArray[np.intp] | None = None
) -> None:
    """Run the model on made-up rows, and let any error through. It can reveal no data."""
    rows = _ROWS_FOR_A_PLUGIN if spec.model.plugin else _ROWS_FOR_A_BUILT_IN
    inputs = trial.made_up_inputs(spec.data, rows)
    if network.front:
        inputs = torch.from_numpy(network.front.run(inputs.numpy()))
    batch = trial.with_labels(inputs, spec.data)
    trial.try_rows(network, weights, batch, trained)


@contextmanager
def refusing_if_it_fails() -> Iterator[None]:
    """Turn a failed trial into a refusal. Only for made-up rows, as the error's text is logged."""
    try:
        yield
    except ProtocolError:
        raise
    except Exception as error:
        log.error("the model fails on made-up inputs: %s: %s", type(error).__name__, error)
        raise RefusalError(pb.MODEL_FAILS) from None
