"""Measure the accuracy of each case in whole simulations. `CASES=bank,diabetes` picks some."""

import contextlib
import io
import json
import os
import statistics
import sys
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score

import rescind
from benchmarks.accuracy.cases import CASES, Case
from rescind.simulation.model_options import ModelOptions
from rescind.simulation.run import run
from rescind.targets import Orders
from rescind_learning.data.encoding import Encoder
from rescind_learning.data.sources import read_source
from rescind_learning.labels import label_kind
from rescind_learning.models.factory import build_network
from rescind_learning.models.layout import ModelFiles
from rescind_learning.spec.job_file import Spec
from rescind_learning.spec.loader import read_job_file

EXAMPLES = Path(__file__).parents[2] / "examples"
PLUGIN = EXAMPLES / "edges.py"


def spec_of(case: Case, training: Mapping[str, Any]) -> Spec:
    """Return the case's job, with no holdout. It keeps the default reserve for erasure."""
    spec = read_job_file(EXAMPLES / f"{case.example}.yaml").model_dump()
    spec["data"]["holdout"] = 0
    return Spec(**spec | {"privacy": case.privacy, "training": training} | case.changes)


def score(case: Case, labels: NDArray[np.int64], probabilities: NDArray[np.float64]) -> float:
    if case.metric == "auroc":
        return float(roc_auc_score(labels, probabilities[:, 1]))
    return float((probabilities.argmax(axis=1) == labels).mean())


def encoded(spec: Spec, file: Path) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
    encoder = Encoder(read_source(file, spec.data, [spec.data.label_column]), spec.data)
    return encoder.inputs(), encoder.labels()


def federated(case: Case, training: Mapping[str, Any], silos: dict[str, Path], on: Path) -> float:
    spec, scores = spec_of(case, training), []
    plugin, (inputs, labels) = PLUGIN if spec.model.plugin else None, encoded(spec, on)
    for _ in range(case.runs):
        with tempfile.TemporaryDirectory() as folder, contextlib.redirect_stderr(io.StringIO()):
            run(
                spec,
                silos,
                Path(folder),
                Orders(),
                ModelOptions(code=plugin and plugin.read_bytes()),
            )
            model = rescind.load(Path(folder) / "model", plugin=plugin)
        scores.append(score(case, labels, model.outputs(inputs)))
    print(f"  {on.stem}, {training or 'defaults'}: {np.round(scores, 4)}", file=sys.stderr)
    return statistics.fmean(scores)


def without_privacy(case: Case, silos: list[Path], test: Path) -> float:
    """Return the baseline: logistic regression without DP, on the inputs of the last layer."""
    spec = spec_of(case, {})

    def features(file: Path) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
        inputs, labels = encoded(spec, file)
        network = build_network(spec.model, spec.data, files=ModelFiles(code=PLUGIN.read_bytes()))
        given: list[torch.Tensor] = []
        head = network.module.get_submodule("output")
        head.register_forward_pre_hook(lambda _, arguments: given.append(arguments[0]))
        network.logits(network.current(), inputs)
        return torch.cat(given).numpy(), labels

    inputs, labels = map(np.concatenate, zip(*map(features, silos), strict=True))
    test_inputs, test_labels = features(test)
    probabilities = np.zeros((len(test_labels), label_kind(spec.data).outputs))
    if len(seen := np.unique(labels)) == 1:
        probabilities[:, seen] = 1
    else:
        fitted = LogisticRegression(max_iter=1000).fit(inputs, labels)
        probabilities[:, seen] = fitted.predict_proba(test_inputs)
    return score(case, test_labels, probabilities)


def measure(case: Case, folder: Path) -> dict[str, Any]:
    """Return the case's figures. Settings are tuned on the validation rows, never the test rows."""
    split = case.split(folder)
    chosen = max(case.candidates, key=lambda c: federated(case, c, split.tuning, split.validation))
    defaults, files = federated(case, {}, split.training, split.test), list(split.training.values())
    return {
        "metric": case.metric,
        "tuned": round(
            federated(case, chosen, split.training, split.test) if chosen else defaults, 4
        ),
        "defaults": round(defaults, 4),
        "pooled": round(without_privacy(case, files, split.test), 4),
        "alone": [round(without_privacy(case, [file], split.test), 4) for file in files],
        "chosen": chosen,
    }


if __name__ == "__main__":
    results = {}
    for name in os.environ.get("CASES", ",".join(CASES)).split(","):
        print(name, file=sys.stderr)
        with tempfile.TemporaryDirectory() as scratch:
            results[name] = measure(CASES[name], Path(scratch))
    print(json.dumps(results))
