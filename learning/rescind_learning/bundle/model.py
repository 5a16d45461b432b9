"""A trained model, loaded from its folder or ZIP file. It needs no federation."""

import os
from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from numpy.typing import NDArray

from rescind_core.errors import InputError, ProtocolError, RescindError
from rescind_learning.bundle.effects import Effects
from rescind_learning.bundle.files import FROZEN, WEIGHTS, Contents, damaged, read_model
from rescind_learning.bundle.predictions import Predictions
from rescind_learning.data.encoding import Encoder
from rescind_learning.data.persons import in_parts
from rescind_learning.data.sources import read_source
from rescind_learning.data.sources.grid import Wanted
from rescind_learning.data.sources.npz import channels_first
from rescind_learning.data.sources.source import Source
from rescind_learning.labels import label_kind
from rescind_learning.labels.base import Array
from rescind_learning.labels.survival import Survival
from rescind_learning.models import plugins
from rescind_learning.models.layout import ModelFiles
from rescind_learning.models.numpy_inference import DenseModel
from rescind_learning.models.outline import outline
from rescind_learning.spec.cells import fold

if TYPE_CHECKING:
    from rescind_learning.models.network import Network

_MOST_NAMED = 20


class UnscoredError(RescindError):
    """The model raised an error on some rows, or gave them NaN or infinity."""

    def __init__(self, source: Source, unscored: NDArray[np.bool_], others: Predictions) -> None:
        self.rows: list[int] = np.flatnonzero(unscored).tolist()
        """The indices of those rows, from 0."""
        self.predictions = others
        """The predictions for all rows. A failed row has an empty class, and NaN for numbers."""
        named = ", ".join(str(source.lines[row]) for row in self.rows[:_MOST_NAMED])
        super().__init__(
            f"{source.path}: the model cannot score {len(self.rows):,} of {len(unscored):,} rows, "
            f"so they have no prediction: {source.unit} {named}"
            f"{' and more' * (len(self.rows) > _MOST_NAMED)}.",
            "It fails on their values, or gives NaN. Correct those rows, or the plug-in that "
            "the model was built from.",
        )


class Bundle:
    def __init__(self, contents: Contents, code: bytes | None) -> None:
        """Raise `ProtocolError` if the files do not fit the model that they describe."""
        self._encoding, self._frozen = contents.encoding, contents.files.get(FROZEN)
        self._code = code
        self.data, self.signer = contents.encoding.data, contents.signer
        self.label, self.decision = label_kind(self.data), contents.encoding.decision
        self.times = self.label.times if isinstance(self.label, Survival) else []
        model, shards = self._encoding.model, self._encoding.shards or 1
        dense = model.is_dense and not model.frozen and self._frozen is None
        layout = outline(model, self.data, shards) if dense else self.network
        self.weights = layout.parse(contents.files[WEIGHTS])
        self._dense = DenseModel(model, self.data, self.weights) if dense else None

    def __repr__(self) -> str:
        classes = ", ".join(self.data.label.classes)
        return (
            f"<Rescind model: {self._encoding.model.kind}, for {classes or self.data.label.kind}>"
        )

    @cached_property
    def network(self) -> "Network":
        """The model as a torch module. It is built on demand, as importing torch is slow."""
        from rescind_learning.models import initial_weights
        from rescind_learning.models.factory import build_network
        from rescind_learning.training.reproducibility import require_reproducible

        model, shards = self._encoding.model, self._encoding.shards or 1
        if model.plugin:
            require_reproducible(model.plugin, self._code, self.data)
        network = build_network(model, self.data, shards, ModelFiles(code=self._code))
        network.forgiving = model.plugin is not None  # So that `predict` names the rows that fail.
        initial_weights.load_frozen(network.members, self._frozen)
        return network

    @classmethod
    def load(
        cls,
        path: Path,
        *,
        plugin: Path | None = None,
        signer: str | None = None,
        allow_unsigned: bool = False,
    ) -> Self:
        """Open a model's folder or its ZIP file, and check its signature."""
        contents = read_model(path, signer=signer, allow_unsigned=allow_unsigned)
        code = plugins.read_code(contents.encoding.model, plugin)
        try:
            return cls(contents, code)
        except ProtocolError as error:
            raise damaged(contents.origin, str(error)) from None

    def predict(
        self,
        rows: Any,
        *,
        keep: str | Iterable[str] = (),
        threshold: float | None = None,
        reasons: int = 0,
    ) -> Predictions:
        """Predict each row of a file's path, a data frame, a list of dicts or an array of images.

        `keep` names columns to return beside the predictions, such as the id. With a `threshold`, a
        model of two classes predicts the second wherever its probability is at least that. By
        default it is the threshold that the model was served with.
        `reasons` asks for that many of the features that speak most for each row's prediction.

        If the model fails on some rows, raise `UnscoredError`, which holds the other rows' results.
        """
        if threshold is not None:
            _require_usable(threshold, list(self.data.label.classes))
        effects = (
            Effects.of(
                self._encoding.model, self._dense, self.decision.slope if self.decision else 1
            )
            if reasons
            else None
        )
        source = self._source(rows, _distinct([keep] if isinstance(keep, str) else keep))
        encoder = Encoder(source, self.data)
        outputs = np.concatenate([self.outputs(part) for part in in_parts(encoder.rows)])
        notes, classes = encoder.notes, list(self.data.label.classes)
        notes += (
            f"{source.path}, column {name!r}: {count} of {len(outputs)} values are blank."
            for name, count in encoder.blanks.items()
        )
        if source.gaps:
            notes.append(
                f"empty rows and headers get no prediction, such as line {source.gaps[0]}."
            )
        if self.data.blanks == "middle" and np.isnan(encoder.cells).any():
            notes.append(
                "this model has not learnt what a blank means. It takes a blank number for the "
                "middle of its range, which may be far from usual: fill it in, or train again."
            )
        unscored = np.isnan(outputs).any(axis=1)
        if threshold is None and self.decision and self.decision.unmet:
            notes.append(
                "no threshold was found that gives the recall or the precision that the job wants. "
                f"Rows are flagged from a probability of {self.decision.threshold:.3g}: choose "
                "another with --threshold."
            )
        votes = self.votes(outputs, threshold)
        picked = votes.argmax(axis=1) if classes else None
        predictions = Predictions(
            values=self.label.predictions(votes),
            classes=classes,
            probabilities=outputs[:, : len(classes)],
            notes=notes,
            kept={name: column.map(str, object).tolist() for name, column in source.kept.items()},
            times=self.times,
            survival=outputs[:, 1 : 1 + len(self.times)],
            reasons=effects.reasons(encoder.rows, picked, reasons) if effects else None,
        )
        if unscored.any():
            raise UnscoredError(source, unscored, predictions)
        return predictions

    def encode(self, rows: Any) -> NDArray[np.float32]:
        """Return the rows encoded as inputs for the model's ONNX export."""
        return self.tokenised(Encoder(self._source(rows), self.data).inputs())

    def tokenised(self, inputs: NDArray[np.float32]) -> NDArray[np.float32]:
        """Return texts as their tokens' numbers, and any other inputs as they are."""
        if not self.data.text:
            return inputs
        tokeniser = self.network.members[0].get_submodule("tokeniser")
        return self.network.run(tokeniser, inputs, ()).numpy()

    def outputs(self, inputs: NDArray[np.float32]) -> NDArray[np.float64]:
        """Return each class's probability, the value in the label's unit, or risk and survival.

        A row on which the model fails has NaN.
        """
        if self._dense:
            outputs = self._dense.outputs(inputs)
        else:
            outputs = self.network.outputs(self.weights, inputs).numpy()
        finite = np.isfinite(outputs).all(axis=1, keepdims=True)
        answers = self.answers(np.where(finite, outputs, 0).astype(np.float64), np)
        return np.where(finite, answers, np.nan)

    def answers(self, outputs: Array, maths: ModuleType) -> Array:
        """Turn the network's outputs into what a user reads, with any calibration applied."""
        if decision := self.decision:
            first, second = outputs[:, :1], outputs[:, 1:]
            log_odds = decision.slope * (second - first) + decision.intercept
            outputs = maths.concatenate([maths.zeros_like(log_odds), log_odds], axis=1)
        return self.label.answers(outputs, maths)

    def votes(
        self, outputs: NDArray[np.float64], threshold: float | None = None
    ) -> NDArray[np.float64]:
        """Return `outputs` so that the class to predict has the largest value in each row."""
        if threshold is None and self.decision and self.decision.threshold != 0.5:
            threshold = self.decision.threshold
        return outputs if threshold is None else _decided(outputs, threshold)

    def mark(self, file: Path) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
        """Return each row's class in a labelled file, and whether the model gets it right."""
        encoder = Encoder(read_source(file, self.data, self.data.label_columns), self.data)
        labels = encoder.labels()
        return labels, self.votes(self.outputs(encoder.inputs())).argmax(axis=1) == labels

    def _source(self, rows: Any, keep: Sequence[str] = ()) -> Source:
        if isinstance(rows, str | os.PathLike):
            return read_source(Path(rows), self.data, keep=keep)
        if image := self.data.image:
            if keep:
                raise InputError(
                    f"An array of images has no column {keep[0]!r} to keep.",
                    "Leave out `keep`: the predictions are in the order of the images.",
                )
            pixels = channels_first("the array", np.asarray(rows), image.shape)
            return Source(
                path="The array", columns={}, lines=range(1, len(pixels) + 1), pixels=pixels
            )
        from rescind_learning.data.sources.arrow import read_objects

        source = read_objects(rows, Wanted(names=self.data.input_columns, kept=keep))
        return replace(source, kept={name: source.columns[name] for name in keep})


def _distinct(names: Iterable[str]) -> list[str]:
    """Return each column's name once, as it was first spelt."""
    first: dict[str, str] = {}
    for name in names:
        first.setdefault(fold(name), name)
    return list(first.values())


def _require_usable(threshold: float, classes: Sequence[str]) -> None:
    if len(classes) != 2:
        has = f"has {len(classes)} classes" if classes else "predicts a number"
        raise InputError(
            f"A threshold needs a model of two classes, and this one {has}.",
            "Leave out --threshold; in Python, threshold.",
        )
    if not 0 <= threshold <= 1:  # NaN fails this too.
        raise InputError(
            f"The threshold {threshold} is not a probability.",
            f"Give a number from 0 to 1. With 0.2, a row is predicted as {classes[1]!r} if that "
            "has a probability of at least 20%.",
        )


def _decided(probabilities: NDArray[np.float64], threshold: float) -> NDArray[np.float64]:
    """Return 1 for the class that the threshold picks, and 0 for the other. NaN stays NaN."""
    second = probabilities[:, 1:] >= threshold
    return np.where(np.isnan(probabilities), np.nan, np.hstack([~second, second]))
