import math

import numpy as np
import pytest

from rescind_learning.analytics.statistics import StatisticsLayout
from rescind_learning.data.persons import Examples
from rescind_ledger.entries.measurements import Described
from rescind_proto import pb
from tests.support.data import SILOS, table_rows, table_spec, write_table
from tests.support.desk import Desk, refusal
from tests.support.federation import Federation, charges, logged


async def test_without_noise_they_are_those_of_one_row_for_each_person(tmp_path):
    rows = [("a", -0.5, 1, "red")] * 9 + [("b", 0, "", "red"), ("c", 7, -1, "blue")]
    files = {silo: write_table(tmp_path / f"{silo}.csv", rows) for silo in SILOS}
    spec = table_spec(privacy="none", statistics={"share": 1, "bins": 4})
    async with Federation(tmp_path, spec, files).running() as federation:
        await federation.train()
        ((u, v, colour),) = (one.columns for one in logged(await federation.audit(), Described))
        assert await federation.operator.download_model(federation.job) == {}
        await federation.file_person("bern", "a")
        await federation.finish()
        assert len(await federation.certificates()) == 1
    assert (u.count.value, u.mean.value) == (12, pytest.approx(0.5 / 3))
    assert [(name, count.value) for name, count in u.histogram] == [
        ("-1 to -0.5", 0), ("-0.5 to 0", 4), ("0 to 0.5", 4), ("0.5 to 1", 4)
    ]  # fmt: skip
    assert (v.count.value, v.missing.value, v.mean.value) == (8, 4, 0)
    assert [count.value for _, count in colour.histogram] == [8, 0, 4]
    assert {charge.purpose for charge in charges(federation.silos["bern"])} == {
        "size",
        "statistics",
    }


def test_they_carry_the_recorded_noise_and_are_paid_for_once(tmp_path):
    desk = Desk(tmp_path, table_spec(statistics={"bins": 1000}), rows=table_rows("bern", 3)).start()
    counts, (charge,) = desk.ask(statistics=pb.Empty()), charges(desk.silo, "statistics")
    assert counts.std() == pytest.approx(charge.noise_multiplier * math.sqrt(5), rel=0.1)
    assert charge.cohort == (0, 1)
    assert refusal(desk, statistics=pb.Empty()) == "BUDGET_SPENT"


def test_a_job_without_them_releases_none(tmp_path):
    assert refusal(Desk(tmp_path).start(), statistics=pb.Empty()) == "BUDGET_SPENT"


def test_one_person_moves_them_by_the_sensitivity_and_the_margins_cover_the_noise():
    census, random = StatisticsLayout(table_spec(statistics={})), np.random.default_rng(0)
    person = Examples(inputs=np.array([[1, -1]], np.float32), labels=np.array([2]), forget=None)
    assert np.linalg.norm(tally := census.tally(person)) == pytest.approx(census.sensitivity)
    cells = Examples(inputs=np.array([[0.5, 0]], np.float32), labels=np.array([2]), forget=None)
    tally = 1000 * census.tally(cells)
    noised = tally + random.normal(0, 3 * census.sensitivity, (500, census.length))
    found = [next(census.describe(total, noise=3)) for total in noised]
    for figures, truth in (([f.mean for f in found], 0.5), ([f.count for f in found], 1000)):
        assert 0.92 < np.mean([abs(f.value - truth) <= f.margin for f in figures]) < 0.98
