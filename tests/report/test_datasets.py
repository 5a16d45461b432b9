from datetime import UTC, datetime
from types import SimpleNamespace

from rescind_ledger.accounting.budget import Budget, IntakeBudget
from rescind_ledger.entries.silo import IntakesLost, NewPersons, Registered, Unregistered
from rescind_report import datasets


def test_years_of_intakes_take_a_few_rows_that_keep_the_worst():
    intakes = [
        IntakeBudget(intake=n, size=10, epsilon=3.9 if n == 5 else 1, spent=0.5, reserved=0)
        for n in range(37)
    ]
    rows = list(datasets._intakes(Budget(dataset="d", unit="person", cap=None, intakes=intakes)))
    assert len(rows) == 10
    assert rows[1] == ("4 to 7", "40", "1.00 to 3.90", "50%", "0%")
    assert rows[-1][0] == "36"


def test_statements_on_persons_and_an_unregistering_are_told():
    registered = Registered(dataset="d", unit="person", cap=None)
    entries = (
        *(registered, NewPersons(dataset="d"), NewPersons(dataset="another")),
        *(IntakesLost(dataset="d", cause="new ids"), Unregistered(dataset="d"), registered),
    )
    records = [SimpleNamespace(entry=one, time=datetime(2030, 1, 1, tzinfo=UTC)) for one in entries]
    expected = ("cannot check", "same persons under new ids", "stays spent", "registered again")
    for (_, text), words in zip(datasets._events(None, records, "d"), expected, strict=True):
        assert words in text
