"""Erasing or restricting a person leaves everyone else's scores alone."""

import numpy as np

from tests.support.data import SILOS, person_id, table_spec, write_table
from tests.support.federation import Federation


def patients(silo, count):
    """One in eight is red, and the features say little about who."""
    random = np.random.default_rng(list(silo.encode()))
    points = random.uniform(-1, 1, (count, 2)).round(3)
    red = random.random(count) < (1.2 + points[:, 0]) / 10
    return [(person_id(silo, n), *points[n], "red" if red[n] else "blue") for n in range(count)]


async def test_erasing_and_restricting_persons_moves_the_alerts_by_under_5_percent(tmp_path):
    spec = table_spec(
        model={"kind": "mlp", "hidden": [32, 32]},
        data={"label": {"column": "colour", "classes": ["blue", "red"]}},
        training={"rounds": 5},
        privacy={"epsilon": 8},
    )
    files = {s: write_table(tmp_path / f"{s}.csv", patients(s, 1500)) for s in SILOS[:3]}
    others = np.random.default_rng(0).uniform(-1, 1, (20_000, 2)).astype(np.float32)
    async with Federation(tmp_path, spec, files).running() as federation:
        await federation.train()
        models = [await federation.model()]
        for number, action in enumerate(["erase_person", "restrict_person"]):
            await federation.file(["bern"], action, person_id("bern", number))
            await federation.finish()
            models.append(await federation.model())
        (certificate,) = await federation.certificates()
    assert certificate.method == "fused"
    assert len({model.weights.tobytes() for model in models}) == 3
    scores = np.array([model.outputs(others)[:, 1] for model in models])
    for threshold in np.quantile(scores[0], [0.95, 0.8, 0.5]):
        before, *after = (scores > threshold).sum(axis=1)
        assert np.abs(np.array(after) / before - 1).max() < 0.05
