"""Public rows without labels, on which the coordinator distils a model after a subtraction."""

from pathlib import Path

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from rescind_core.errors import InputError
from rescind_learning.data.encoding import Encoder
from rescind_learning.data.sources import read_source
from rescind_learning.formats import format2
from rescind_learning.spec.data_spec import Data


def read_inputs(data: Data, path: Path) -> tuple[NDArray[np.float32], list[str]]:
    """Return the rows as the model takes them, and notes on what was tolerated."""
    encoder = Encoder(read_source(path, data), data)
    return encoder.inputs(), encoder.notes


def serialise_inputs(inputs: NDArray[np.float32]) -> bytes:
    return safetensors.numpy.save({"inputs": inputs})


def parse_inputs(data: bytes, description: Data) -> NDArray[np.float32]:
    try:
        inputs = safetensors.numpy.load(data)["inputs"]
    except (safetensors.SafetensorError, KeyError):
        inputs = np.zeros(0)
    inputs = format2.fitted_inputs(inputs, description)
    fits = inputs.dtype == np.float32 and inputs.shape[1:] == description.input_shape
    if not (fits and len(inputs) and np.isfinite(inputs).all()):
        raise InputError(
            "The public data is empty, or not encoded as the job's inputs.",
            "Give `rescind operator public-data`, or --public-data in a simulation, a file with "
            "the job's features or images. It needs no labels.",
        )
    return inputs
