"""What the tests of erasure share."""

import sqlite3
from contextlib import closing

import numpy as np

from rescind_crypto.hashing import content_digest
from rescind_learning.weights import tensors
from tests.support.data import CENTRES, SILOS, TRIO, table_spec, write_tables
from tests.support.federation import Federation

MLP = {"kind": "mlp", "hidden": [16, 16]}
QUICK_WITHOUT_PRIVACY = {"privacy": "none", "training": {"rounds": 3, "local_steps": 4}}


def federation_of(folder, persons=300, silos=SILOS, **changes):
    return Federation(folder, table_spec(**changes), write_tables(folder, silos, persons))


def predictions(model):
    """Return the class that the model gives the centre of red, of green and of blue."""
    return model.outputs(np.array(list(CENTRES.values()), np.float32)).argmax(axis=1).tolist()


def stored_models(federation, *parts):
    """Return the digests of all weights on disk, but for the parties' running totals."""
    with closing(sqlite3.connect(federation.folder / "coordinator" / "state.sqlite")) as database:
        own_totals = [digest for (digest,) in database.execute("SELECT own_total FROM jobs")]
    return [
        content_digest(data)
        for path, data in federation.files(*parts).items()
        if ".safetensors" in path.name
        and path.parent.name != "totals"
        and path.stem not in own_totals
    ]


def assert_old_weights_are_gone(federation, old, new):
    """Search every file, database pages and journals too, for the weights that were changed."""
    changed = np.flatnonzero(old != new)
    assert len(changed) > 0
    # Eight bytes, from a changed weight and its neighbour, do not turn up by chance.
    traces = [old[place : place + 2].tobytes() for place in changed if place + 1 < len(old)]
    for path, data in federation.files().items():
        assert not any(trace in data for trace in traces), path


def sum_of_totals(federation, network):
    """Return the trained weights that the parties' running totals would rebuild."""
    with closing(sqlite3.connect(federation.folder / "coordinator" / "state.sqlite")) as database:
        ((own,),) = database.execute("SELECT own_total FROM jobs")
    total = np.zeros(network.trained)
    for path, data in federation.files().items():
        if path.stem == own:
            total += network.parse(data)[: network.trained]
        elif path.parent.name == "totals" and path.suffix == ".safetensors":
            total += tensors.parse(data, {"total": (network.trained,)})
    return total


def refreshing(folder, times=3, persons=300, silos=TRIO, **changes):
    """Return a small federation whose job has refreshes."""
    quick = {"training": {"rounds": 2}, "erasure": {"rounds": 1}, "refresh": {"times": times}}
    return federation_of(folder, persons, silos, **quick | changes)


def deliver(federation, persons, silos=None):
    """Give silos a new extract, which has their earlier persons and more."""
    write_tables(federation.folder, silos or federation.silos, persons)
