"""The linear layer whose updates the attack watches, and each canary's gradient in it."""

from typing import NamedTuple

import numpy as np
import torch

from rescind.audit import canaries
from rescind.audit.planting import Planted
from rescind_learning.data.persons import in_parts
from rescind_learning.histograms import Vector
from rescind_learning.job.job import Job
from rescind_learning.models.layout import Layout, Weights
from rescind_learning.models.network import Network
from rescind_learning.models.outline import scaling_of
from rescind_learning.models.scaling.fitting import INPUT_LAYER, OUTPUT_LAYER
from rescind_learning.models.seeding import starting_weights
from rescind_learning.spec.job_file import Spec

_GAIN = 100.0  # So that a canary's own weights take nearly all of the clip norm from the bias.
_ROWS_AT_ONCE = 32
_FILL = 0.6  # Least squares breaks down as the canaries near the number of directions.


class Gradients(NamedTuple):
    """Each canary's gradient is the outer product of its row in these two."""

    inputs: Vector
    """The layer's inputs. Its bias is left out, as every real person's gradient moves that too."""
    outputs: Vector
    """The gradient at the layer's outputs."""

    def norms(self) -> Vector:
        return np.asarray(
            np.linalg.norm(self.inputs, axis=1) * np.linalg.norm(self.outputs, axis=1)
        )


def watched_layer(spec: Spec, layout: Layout) -> str:
    """Return a table's first layer, which has the canaries' categories, or else the last."""
    return next(iter(layout.layers)) if spec.data.features else layout.heads[0]


def room_in_the_last_layer(spec: Spec, layout: Layout) -> int:
    """Return how many canaries' gradients can be told apart in the last layer."""
    classes = min(len(spec.data.label.classes), canaries.MOST_LABELS)
    return int(_FILL * layout.shapes[f"{layout.heads[0]}.weight"][1] * max(1, classes - 1))


def exposing_weights(planted: Planted, job: Job, network: Network, *, norm: float) -> Weights:
    """Return weights at which a canary's gradient lies in the watched layer, and is large.

    In a model with a scaling, a typical canary's has this `norm`. In others it cannot be set.
    """
    model, data, files = job.spec.model, job.spec.data, planted.silo.state_dir.models.files(job)
    weights, spans = starting_weights(model, data, files, b"audit", 0), network.spans
    span = network.layers[watched_layer(job.spec, network)]
    weights[span.start : span.stop] = 0
    if not model.has_scaling(data):
        return weights
    centre = weights[spans[f"{INPUT_LAYER}.centre"]]
    if data.features:  # Switch off every input but the canaries' categories.
        gain, first = weights[spans[f"{INPUT_LAYER}.gain"]], sum(data.feature_widths[:-1])
        centre[:] = gain[:] = 0
        gain[first : first + len(planted.ids)] = _GAIN
    else:  # Take away what all canaries have in common.
        scaling, parts = scaling_of(model, data, network).inputs, in_parts(planted.rows.inputs)
        features = (network.inputs_of(INPUT_LAYER, weights, part) for part in parts)
        centre[:] = sum(scaling.tally(part, 0) for part in features) / len(planted.ids)
    typical = np.median(gradients_at(planted, network, weights).norms())
    weights[spans[f"{OUTPUT_LAYER}.loss_weight"]] *= norm / typical
    return weights


def gradients_at(planted: Planted, network: Network, weights: Weights) -> Gradients:
    """Return the canaries' gradients by plain autograd, and not by the code under audit."""
    layer, count = (
        network.module.get_submodule(watched_layer(planted.spec, network)),
        len(planted.ids),
    )
    seen: list[torch.Tensor] = []
    inputs, outputs = [], []
    network.use(weights)
    with layer.register_forward_hook(lambda _, given, output: seen.extend([given[0], output])):
        for start in range(0, count, at_once := min(_ROWS_AT_ONCE, network.most_rows)):
            rows = planted.rows.read(np.arange(start, min(count, start + at_once)))
            answers = network.module(torch.from_numpy(rows.inputs))
            loss = network.losses(answers, torch.from_numpy(rows.labels)).sum()
            outputs.append(torch.autograd.grad(loss, seen[-1])[0].double().flatten(1))
            inputs.append(seen[-2].detach().double().flatten(1))
            seen.clear()
    return Gradients(torch.cat(inputs).numpy(), torch.cat(outputs).numpy())
