import numpy as np
import pytest

from rescind_learning.unlearning import closing
from tests.support.data import TRIO, person_id
from tests.support.erasure import MLP, federation_of, predictions, sum_of_totals


def sum_of_the_other_rows(model):
    rows = model.weights[model.network.spans["output.weight"]].reshape(3, -1)
    return np.abs(rows[1:].sum(axis=0)).max()


async def test_a_class_that_was_only_wiped_is_re_centred_by_the_next_sealing(tmp_path, monkeypatch):
    async with federation_of(tmp_path, 90, TRIO, model=MLP).running() as federation:
        await federation.train()
        with monkeypatch.context() as as_in_format_2:
            as_in_format_2.setattr(closing, "_centred", lambda rows: rows)
            await federation.file_class("red")
            await federation.finish()
            wiped = await federation.model()
        await federation.file_person("bern", person_id("bern", 1))
        await federation.finish()
        centred = await federation.model()
    assert sum_of_the_other_rows(centred) < 1e-6 < sum_of_the_other_rows(wiped)
    assert predictions(centred) == predictions(wiped)
    assert sum_of_totals(federation, centred.network) == pytest.approx(centred.weights, abs=1e-3)
