"""Export a model as one ONNX file. This module needs the `onnx` extra."""

import logging
import warnings

import numpy as np
import torch
from onnx.reference import ReferenceEvaluator
from torch import nn

from rescind_core.errors import RescindError
from rescind_learning.bundle.model import Bundle
from rescind_learning.models.factory import Ensemble
from rescind_learning.training.trial import made_up_inputs

_TOLERANCE = 1e-4


class _Served(nn.Module):
    """The network as `predict` runs it: from encoded rows to probabilities or values."""

    def __init__(self, bundle: Bundle) -> None:
        super().__init__()
        bundle.network.use(bundle.weights)
        module, self._label, self._answers = bundle.network.module, bundle.label, bundle.answers
        voters = module.voters() if isinstance(module, Ensemble) else [module]
        if bundle.data.text:  # ONNX has no tokeniser, so the file takes the tokens' numbers.
            voters = [nn.Sequential(*list(voter.children())[1:]) for voter in voters]
        self.voters = nn.ModuleList(voters)

    def forward(self, inputs: torch.Tensor) -> torch.Tensor:
        votes = [voter(inputs) for voter in self.voters]
        outputs = self._label.average(torch.stack(votes), torch) if len(votes) > 1 else votes[0]
        return self._answers(outputs, torch)


def to_onnx(bundle: Bundle) -> bytes:
    """Return the ONNX file, after checking on made-up inputs that it predicts the same."""
    data, rows = bundle.data, made_up_inputs(bundle.data, 3).numpy()
    trial = torch.from_numpy(bundle.tokenised(rows))
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            program = torch.onnx.export(
                _Served(bundle).eval(),
                (trial[:2],),
                input_names=["inputs"],
                output_names=[bundle.label.answer_name],
                dynamic_shapes=[{0: torch.export.Dim("rows")}],
                verbose=False,
            )
    except torch.onnx.OnnxExporterError as error:
        raise RescindError(
            f"Torch cannot export this model: {str(error.__cause__ or error).splitlines()[0]}",
            "Run the model with `rescind predict`, or from Python with `rescind.load`.",
        ) from None
    if program is None:
        raise TypeError("torch returned no program")
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # Stack traces, with this machine's paths.
    program.model.metadata_props["rescind.data"] = data.model_dump_json(exclude_none=True)
    if bundle.decision:
        program.model.metadata_props["rescind.threshold"] = str(bundle.decision.threshold)
    if data.text:
        file = bundle.network.members[0].get_buffer("tokeniser.file")
        program.model.metadata_props["rescind.tokenizer"] = file.numpy().tobytes().decode()
    exported = program.model_proto

    # Use ONNX's own evaluator, because ONNX Runtime sends telemetry by default.
    (theirs,) = ReferenceEvaluator(exported).run(None, {"inputs": trial.numpy()})
    low, high = data.label.span
    if not np.allclose(theirs, bundle.outputs(rows), atol=_TOLERANCE * (high - low)):
        raise RescindError(
            "The ONNX export does not predict as the model does, so it was not written.",
            "Run the model with `rescind predict`, or from Python with `rescind.load`.",
        )
    return exported.SerializeToString()
