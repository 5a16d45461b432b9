"""Does the personalised model keep up with the better of the other two, at ten uneven sites?

`RUNS` sets the number of splits, and `SEED` the first split's seed.
"""

import json
import os
import sys
import time
from typing import Any

import numpy as np
import torch

from benchmarks.accuracy import baselines, splits
from benchmarks.accuracy.__main__ import EXAMPLES
from benchmarks.harness import replica
from rescind_crypto.hashing import content_digest
from rescind_learning.labels import label_kind
from rescind_learning.local.cohort import Cohort, Matrix
from rescind_learning.local.comparison import compare
from rescind_learning.local.features import features_for
from rescind_learning.local.site_models import personalise
from rescind_learning.models.numpy_inference import DenseModel
from rescind_learning.spec.job_file import Spec
from rescind_learning.spec.loader import read_job_file

SIZES = (8000, 6000, 5000, 4000, 4000, 3000, 2000, 2000, 1000, 1000)
TOLERANCE = 0.005
MODELS = ("federated", "own", "personalised")


def one_split(spec: Spec, table: replica.Table, seed: int) -> list[dict[str, Any]]:
    """Train the federation, and return each site's figures on the persons whom no site has."""
    random, labels = np.random.default_rng(seed), table.rows.labels
    *sites, tested = np.split(random.permutation(len(labels)), np.cumsum(SIZES))
    positions = [np.sort(random.random(size)) for size in SIZES]
    trained = [own[at >= spec.data.holdout] for own, at in zip(sites, positions, strict=True)]
    weights = replica.train(replica.job_of(spec, len(SIZES)), [*map(table.persons, trained)], SIZES)
    dense, features = (
        DenseModel(spec.model, spec.data, weights),
        features_for(spec.model, spec.data, None),
    )

    def federated(inputs: Matrix) -> Matrix:
        return label_kind(spec.data).answers(dense.outputs(inputs).astype(np.float64), np)

    def auroc(answers: Matrix, rows: Matrix = tested) -> float:
        return baselines.score("auroc", labels[rows], answers)

    def for_boosting(rows: Matrix) -> baselines.Rows:
        return baselines.Rows(rows, features.of(table.rows.inputs[rows]), labels[rows])

    served, test, found = federated(table.rows.inputs[tested]), for_boosting(tested), []
    served_model = {"federated": federated, "weights": content_digest(weights.tobytes())}
    for rows, at, training in zip(sites, positions, trained, strict=True):
        everyone = Cohort(inputs=table.rows.inputs, rows=rows, labels=labels[rows], positions=at)
        start = time.process_time()
        model = personalise(spec, features, everyone, **served_model)
        shown = compare(spec, everyone, model, **served_model)
        seconds = time.process_time() - start
        peer = baselines.boosting(for_boosting(training), test, features.is_category.tolist())
        scores = {
            "federated": auroc(served),
            "own": auroc(model.own.answers(test.cells)),
            "personalised": auroc(model.answers(served, test.cells)),
        }
        found.append(
            {
                **scores,
                "lead": scores["personalised"] - max(scores["federated"], scores["own"]),
                "scikit_learn": auroc(peer),
                "federated_on_training_rows": auroc(
                    federated(table.rows.inputs[training]), training
                ),
                "federated_share": model.federated_share,
                "seconds": seconds,
                "holdout_margin": (shown.models["own"].high - shown.models["own"].low) / 2,
                "holdout_difference_margin": shown.differences[0].high - shown.differences[0].value,
                "holdout_lead": shown.models["personalised"].value
                - max(shown.models[name].value for name in ("federated", "own")),
                "holdout_covers": np.mean(
                    [shown.models[n].low <= scores[n] <= shown.models[n].high for n in MODELS]
                ),
                "holdout_says_better": shown.joining == "better",
                "holdout_says_worse": shown.joining == "worse",
            }
        )
        print(len(rows), {k: round(float(v), 4) for k, v in found[-1].items()}, file=sys.stderr)
    return found


if __name__ == "__main__":
    torch.set_num_threads(1)
    spec = read_job_file(EXAMPLES / "bank.yaml")
    table = replica.Table.read(spec, splits.public_data() / "bank_marketing" / "bank-full.csv")
    first, count = int(os.environ.get("SEED", 0)), int(os.environ.get("RUNS", 5))
    runs = [one_split(spec, table, seed) for seed in range(first, first + count)]
    figures = {key: np.array([[site[key] for site in run] for run in runs]) for key in runs[0][0]}
    result = {
        "runs": count,
        "persons": SIZES,
        "test_persons": len(table.owners) - sum(SIZES),
        **{key: values.mean(axis=0).round(4).tolist() for key, values in figures.items()},
        "lowest_lead": figures["lead"].min(axis=0).round(4).tolist(),
        "misses": int((figures["lead"] < -TOLERANCE).sum()),
        "holdout_misses": int((figures["holdout_lead"] < -TOLERANCE).sum()),
    }
    print(json.dumps(result))
