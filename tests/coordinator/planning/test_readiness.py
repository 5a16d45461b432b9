"""The coordinator's obstacles, held against what silos really do when asked to approve."""

import re

import pytest

from rescind_coordinator.planning.readiness import find_obstacles, obstacles
from rescind_coordinator.replicas.budgets import Account
from rescind_core.errors import InputError
from rescind_ledger.accounting.rdp import bound_for
from rescind_ledger.entries.silo import Policy
from tests.support.data import TRIO, table_rows, table_spec
from tests.support.desk import Desk


@pytest.fixture
def desk(tmp_path):
    return Desk(tmp_path, rows=table_rows("bern", 30), cap=bound_for(epsilon=5, delta=1e-5))


def accounts_of(desk):
    accounts = {name: Account() for name in desk.silos}
    for name, silo in desk.silos.items():
        with silo.state_dir.journal.open():
            lines = silo.state_dir.journal.text().splitlines()
        accounts[name].add(lines, silo.state_dir.identity.public)
    return accounts


def approve(desk, spec):
    desk.silo.approve(desk.submit(spec), digest=desk.digest)


def with_epsilon(epsilon, name):
    return table_spec(name=name, privacy={"epsilon": epsilon})


@pytest.mark.parametrize(
    ("changes", "words", "rules_out"),
    [
        ({"privacy": {"epsilon": 5.1}}, "ε = 5.1 does not fit .* ε = 5. Lower .* to 5,", True),
        ({"privacy": {"epsilon": 5, "delta": 1e-3}}, "at δ = 0.001 does not fit", True),
        ({"data": {"person": None}}, "has an id column, and the job names none", True),
        ({"privacy": {"epsilon": 4, "noise": "central"}}, "--allow central-noise", False),
        ({"threshold": 2}, "--allow pairs", False),
    ],
)
def test_what_a_silo_refuses_is_foreseen(desk, changes, words, rules_out):
    spec = table_spec(**changes)
    (found,) = find_obstacles(spec, "colours", TRIO, accounts_of(desk))
    assert found.cause.startswith("At bern, chur and genf, ")
    assert re.search(words, str(found))
    assert found.rules_out == rules_out
    with pytest.raises(InputError):
        approve(desk, spec)


def test_the_epsilon_that_is_advised_is_approved_and_a_tenth_more_is_not(desk):
    approve(desk, first := with_epsilon(4, "first"))
    accounts = accounts_of(desk)
    assert obstacles(first, "colours", TRIO, accounts) == []  # It does not stand in its own way.
    (found,) = find_obstacles(with_epsilon(4, "second"), "colours", TRIO, accounts)
    assert found.cause.startswith("At bern, other jobs leave too little")
    assert not found.rules_out
    advised = float(re.search(r"epsilon to ([\d.]+),", found.remedy)[1])
    with pytest.raises(InputError, match="does not fit the privacy budget"):
        approve(desk, with_epsilon(advised + 0.1, "third"))
    approve(desk, with_epsilon(advised, "fourth"))


def test_a_dataset_rules_a_job_out_only_if_no_silo_has_it(desk):
    accounts = accounts_of(desk)
    (nowhere,) = find_obstacles(table_spec(), "colors", TRIO, accounts)
    (somewhere,) = find_obstacles(table_spec(), "colours", [*TRIO, "zug"], accounts)
    assert nowhere.cause == "At bern, chur and genf, no dataset 'colors' is registered."
    assert somewhere.cause == "At zug, no dataset 'colours' is registered."
    assert (nowhere.rules_out, somewhere.rules_out) == (True, False)


def test_a_policy_is_held_against_plug_ins_refreshes_and_a_job_without_privacy(desk):
    desk.silo.set_policy(Policy(days_between_refreshes=60))
    model = {"kind": "plugin", "plugin": {"name": "ours", "sha256": "ab" * 32}}
    spec = table_spec(model=model, refresh={}, privacy="none")
    said = "\n".join(obstacles(spec, "colours", TRIO, accounts_of(desk)))
    assert "has a budget of ε = 5, and the job has no privacy" in said
    assert "--allow no-privacy" in said
    assert "--allow-plugin ours=FILE.py" in said
    assert "At bern, the policy wants at least 60 days" in said
