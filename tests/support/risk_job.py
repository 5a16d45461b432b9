"""A job of two classes that wants a recall, on made-up extracts."""

import asyncio

import numpy as np

from tests.support.command import rescind
from tests.support.data import TRIO, person_id, table_spec
from tests.support.federation import Federation

DATA = {
    "label": {"column": "sick", "classes": ["no", "yes"]},
    "attributes": {"sex": {"categories": ["f", "m"]}},
}
EVALUATION = {"groups": ["sex"], "recall": 0.8}


def write_extracts(folder, persons, *, reversed_from=10**9):
    """The risk rises with u. From some person on, it falls."""
    files = {}
    for silo in TRIO:
        u, v, chance = np.random.default_rng(list(silo.encode())).uniform(-1, 1, (persons, 3)).T
        risk = np.tanh(2 * u - 1) * np.where(np.arange(persons) < reversed_from, 1, -1)
        lines = (
            f"{person_id(silo, n)},{u[n]:.3f},{v[n]:.3f},{'fm'[n % 2]},{'yes' if sick else 'no'}\n"
            for n, sick in enumerate(chance < risk)
        )
        files[silo] = folder / f"{silo}.csv"
        files[silo].write_text("id,u,v,sex,sick\n" + "".join(lines))
    return files


def federation_of(folder, persons=1000, **changes):
    spec = table_spec(**{"data": DATA, "evaluation": EVALUATION} | changes)
    return Federation(folder, spec, write_extracts(folder, persons))


async def operator(federation, *arguments):
    folder = federation.folder / "coordinator"
    return await asyncio.to_thread(rescind, "operator", *arguments, "--dir", folder)
