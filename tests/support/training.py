"""A job's training without a federation, on rows that are given as columns."""

import numpy as np

from benchmarks.harness import replica
from rescind_learning.data.encoding import Encoder
from rescind_learning.data.persons import Rows
from rescind_learning.data.sources.source import Column, Source
from rescind_learning.spec.job_file import Spec


def spec_of(label, features, model="additive", *, epsilon=4, **changes):
    data = {"label": label, "features": features, "holdout": 0} | changes.pop("data", {})
    privacy = {"epsilon": epsilon} if epsilon else None
    model = {"kind": model} if isinstance(model, str) else model
    return Spec(**{"name": "a", "data": data, "model": model, "privacy": privacy} | changes)


def encoder_of(data, columns, **source):
    cells = {name: Column(map(str, values)) for name, values in columns.items()}
    rows = len(next(iter(columns.values())))
    return Encoder(Source(path="a.csv", columns=cells, lines=range(2, rows + 2), **source), data)


def trained(spec, columns, owners=None):
    """Return the weights after training at three silos."""
    encoder = encoder_of(spec.data, columns)
    labels = encoder.labels()
    rows = Rows(inputs=encoder.inputs(), labels=labels, forget=np.zeros(len(labels), bool))
    table = replica.Table(rows, np.arange(len(labels)) if owners is None else owners)
    silos = [table.persons(np.arange(silo, table.owners.max() + 1, 3)) for silo in range(3)]
    return replica.train(replica.job_of(spec, 3), silos, list(map(len, silos)))
