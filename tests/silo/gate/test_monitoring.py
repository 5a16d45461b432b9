"""The gate's rules for measuring a model on persons who came after its training."""

import pytest

from rescind_core.errors import ProtocolError
from rescind_ledger.accounting.reservations import promised
from rescind_ledger.accounting.state import LedgerState
from rescind_ledger.entries.chain import read_chain
from rescind_ledger.entries.silo import IntakesLost
from rescind_ledger.verify.replay import problem_with
from rescind_proto import pb
from tests.support.data import table_rows, table_spec, write_table
from tests.support.desk import Desk, refusal
from tests.support.federation import charges

NOTHING = pb.Empty()


def take_in(desk, persons):
    """Deliver an extract with so many persons, and close their intake."""
    write_table(desk.file, table_rows("bern", persons))
    with desk.silo.state_dir.journal.open() as ledger:
        number = len(ledger.intakes.sizes["colours"])
    desk.gate.release(desk.task(size=pb.Intake(number=number, for_monitoring=True)))


def test_each_new_person_is_measured_once_and_no_trained_one(tmp_path):
    desk = Desk(tmp_path, table_spec(privacy="none")).start()
    assert refusal(desk, monitoring=NOTHING) == "BUDGET_SPENT"
    take_in(desk, 340)
    take_in(desk, 350)
    desk.silo.requests("colours").erase_person(table_rows("bern", 350)[-1][0])
    assert desk.ask(monitoring=NOTHING).sum() == 2 * 49  # Each is in two histograms.
    assert refusal(desk, monitoring=NOTHING) == "BUDGET_SPENT"
    take_in(desk, 357)
    assert desk.ask(monitoring=NOTHING).sum() == 2 * 7
    assert [one.intakes for one in charges(desk.silo, "monitoring")] == [(1, 2), (3, 3)]


def test_years_of_monitoring_and_refreshes_stay_within_the_budget(tmp_path):
    desk = Desk(tmp_path, table_spec(refresh={"times": 2}, training={"rounds": 1})).start()
    for month in range(1, 6):
        desk.ask(training=pb.Erasure(seed=desk.training.seed), loss="retrain" * (month > 1))
        take_in(desk, 300 + 10 * month)
        desk.ask(monitoring=NOTHING)
        desk.begin(month)
    with desk.silo.state_dir.journal.open() as ledger:
        assert 3.9 < promised(ledger, "colours").epsilon(1e-5) <= 4
        text = desk.silo.state_dir.journal.text()
    replayed = LedgerState()
    for record in read_chain(text):
        assert problem_with(replayed, record.entry) is None
        replayed.add(record)
        if getattr(record.entry, "purpose", None) == "monitoring":
            assert "other intakes" in problem_with(replayed, record.entry)


def test_nobody_is_measured_once_the_record_of_intakes_is_lost(tmp_path):
    desk = Desk(tmp_path, table_spec(evaluation={"monitoring": 0.1})).start()
    take_in(desk, 340)
    with desk.silo.state_dir.journal.open():
        desk.silo.state_dir.journal.append(IntakesLost(dataset="colours", cause="new ids"))
    assert refusal(desk, monitoring=NOTHING) == "BUDGET_SPENT"


def test_a_job_without_that_budget_closes_no_intake(tmp_path):
    desk = Desk(tmp_path).start()
    assert refusal(desk, size=pb.Intake(number=1, for_monitoring=True)) == "BUDGET_SPENT"


@pytest.mark.parametrize(
    "query",
    [
        {"evaluation": NOTHING, "binning": pb.Binning(edges=[1, 0], rows_each=1)},
        {"evaluation": NOTHING, "binning": pb.Binning(edges=[0, float("nan")], rows_each=1)},
        {"evaluation": NOTHING, "binning": pb.Binning(edges=[0, 1], rows_each=0)},
        {"evaluation": NOTHING, "binning": pb.Binning(edges=range(5000), rows_each=1)},
        {"scores": NOTHING, "binning": pb.Binning(edges=[0, 1], rows_each=2)},
    ],
)
def test_malformed_bins_cost_nothing(tmp_path, query):
    desk = Desk(tmp_path, rows=table_rows("bern", 9)).start()
    with pytest.raises(ProtocolError, match="bins"):
        desk.ask(**query)
    assert len(charges(desk.silo)) == 1
