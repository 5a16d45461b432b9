"""Probe rows: the operator's own, such as some with a suspected trigger, to score models on."""

from dataclasses import dataclass
from pathlib import Path
from typing import Self

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray

from rescind_core.errors import InputError
from rescind_crypto.fixed_point import pieces_of
from rescind_learning.bundle.model import Bundle
from rescind_learning.data.encoding import Encoder
from rescind_learning.data.persons import rows_at_once
from rescind_learning.data.public_inputs import parse_inputs
from rescind_learning.data.sources import read_source
from rescind_learning.spec.cells import fold
from rescind_learning.spec.data_spec import Data


@dataclass(frozen=True)
class Probe:
    inputs: NDArray[np.float32]
    labels: NDArray[np.int64] | None
    """For a model of classes: the class to look out for in each row."""

    @classmethod
    def read(cls, data: Data, path: Path, label: str | None) -> tuple[Self, list[str]]:
        """Return a file's rows, and notes on them. `label` stands for the file's own labels."""
        classes = list(map(fold, data.label.classes))
        if label is not None and fold(label) not in classes:
            raise InputError(
                f"The job has no class {label!r}.",
                f"Give --label one of {', '.join(data.label.classes)}."
                if classes
                else "Leave --label out: for this model, a probe gives the mean prediction.",
            )
        from_the_file = bool(classes) and label is None
        source = read_source(path, data)
        if from_the_file:
            try:
                source = read_source(path, data, data.label_columns)
            except InputError as error:
                raise InputError(error.cause, "Add that column, or give --label CLASS.") from None
        encoder = Encoder(source, data)
        inputs, labels = encoder.inputs(), None
        if from_the_file:
            present = encoder.label.is_present(labels := encoder.labels())
            inputs, labels = inputs[present], labels[present]
        elif label is not None:
            labels = np.full(len(inputs), classes.index(fold(label)))
        return cls(inputs, labels), encoder.notes

    def serialise(self) -> bytes:
        labels = {} if self.labels is None else {"labels": self.labels}
        return safetensors.numpy.save({"inputs": self.inputs, **labels})

    @classmethod
    def parse(cls, stored: bytes, data: Data) -> Self:
        inputs = parse_inputs(stored, data)
        if not (classes := len(data.label.classes)):
            return cls(inputs, None)
        labels = safetensors.numpy.load(stored).get("labels", np.zeros(0, np.int64))
        if labels.shape != (len(inputs),) or not np.isin(labels, range(classes)).all():
            raise InputError(
                "The probe's labels are not the job's classes.",
                "Give the job's file as it was submitted.",
            )
        return cls(inputs, labels)

    def meaning(self, data: Data) -> str:
        if self.labels is None:
            return "mean prediction"
        first, *others = np.unique(self.labels)
        return f"share predicted as {'labelled' if others else list(data.label.classes)[first]}"

    def score(self, model: Bundle) -> float:
        """Return the share of the rows that are predicted as labelled, or the mean prediction."""
        parts = pieces_of(self.inputs, rows_at_once(self.inputs.shape[1:]))
        outputs = np.concatenate([model.outputs(part) for part in parts])
        if self.labels is None:
            return float(np.mean(outputs[:, 0]))
        votes = model.votes(outputs)
        return float(np.mean((votes.argmax(axis=1) == self.labels) & ~np.isnan(votes[:, 0])))
