import json

import pytest

from rescind_core.errors import InputError
from rescind_crypto.hashing import content_digest
from rescind_crypto.identity import Identity
from rescind_ledger.accounting.rdp import bound_for
from rescind_ledger.entries.silo import Approved, Policy, Requested
from rescind_proto import pb
from rescind_silo.data.inspection import check_file, describe_file, describe_without_a_job
from rescind_silo.data.rows import read_ids
from rescind_silo.gate.gate import Gate
from rescind_silo.refusal import RefusalError
from rescind_silo.storage.state_dir import StateDir
from tests.support.data import person_id, table_rows, table_spec, write_table
from tests.support.desk import Desk
from tests.support.federation import charges, entries

# Opacus rounds this cost to zero or below.
ENDLESS_AND_FREE = {"mechanism": {"noise_multiplier": 1e12, "sample_rate": 0.3}, "times": None}


def set_in(path, value):
    def change(job):
        *parents, last = path.split(".")
        for key in parents:
            job = job[key]
        job[last] = value

    return change


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (set_in("plan.allowances.training.mechanism.noise_multiplier", 1), "more than the ε"),
        (set_in("plan.allowances.training.mechanism.noise_multiplier", 0), "more than the ε"),
        (set_in("plan.allowances.training.mechanism.steps", 40), "more than the ε"),
        (set_in("plan.allowances.training.times", None), "more than the ε"),
        (set_in("plan.allowances.evaluation.mechanism.cohort", [0, 1]), "more than the ε"),
        (set_in("plan.allowances.training.mechanism.noise_multiplier", 1e-160), "at least 0.01"),
        (set_in("plan.allowances.check.mechanism.steps", 10**24), "not valid"),
        (set_in("plan.allowances.check", ENDLESS_AND_FREE), "more than the ε"),
        (set_in("plan.bound.epsilon", 40), "not the spec's"),
        (set_in("threshold", 1), "unsafe"),
        (set_in("threshold", 2), "sums of two"),
        (set_in("roster.chur", Identity.generate().public.key), "has not pinned chur"),
        (set_in("coordinator", Identity.generate().public.key), "not enrolled with"),
        (set_in("spec.data.person", "ward"), "cannot change who is a person"),
        (set_in("spec.data.person", None), "cannot change who is a person"),
        (set_in("dataset", "other"), "no dataset"),
    ],
)
def test_a_job_that_the_coordinator_bent_is_not_approved(tmp_path, change, cause):
    desk = Desk(tmp_path)
    job = json.loads(desk.submit())
    change(job)
    document = json.dumps(job).encode()
    with pytest.raises(InputError, match=cause):
        desk.silo.approve(document, digest=content_digest(document))
    assert entries(desk.silo, Approved) == []


def test_approval_is_of_one_digest(tmp_path):
    desk = Desk(tmp_path)
    with pytest.raises(InputError, match="digest"):
        desk.silo.approve(desk.submit() + b" ", digest=desk.digest)


def test_a_job_without_privacy_needs_the_policy_and_a_dataset_without_a_cap(tmp_path):
    desk = Desk(tmp_path)
    document = desk.submit(table_spec(privacy="none"))
    with pytest.raises(InputError, match="policy"):
        desk.silo.approve(document, digest=desk.digest)
    desk.silo.set_policy(Policy(allow_no_privacy=True))
    with pytest.raises(InputError, match="budget"):
        desk.silo.approve(document, digest=desk.digest)


def test_the_cap_holds_across_jobs_and_restarts(tmp_path):
    desk = Desk(tmp_path, cap=bound_for(epsilon=6.5, delta=1e-5)).start()
    desk.start(table_spec(name="second"))
    spent = charges(desk.silo)
    desk.silo = type(desk.silo)(StateDir(desk.silo.state_dir.folder))
    with pytest.raises(InputError, match=r"(?s)privacy budget.*smaller privacy\.epsilon"):
        desk.start(table_spec(name="third"))
    with pytest.raises(RefusalError, match="NOT_APPROVED"):
        Gate(desk.silo.state_dir).release(desk.task(training=pb.Erasure()))
    assert charges(desk.silo) == spent


def test_a_request_looks_the_same_whether_or_not_the_person_exists(tmp_path):
    desk = Desk(tmp_path)
    people = (person_id("bern", 1), "nobody", person_id("bern", 1))
    assert [desk.silo.requests("colours").erase_person(person) for person in people] == [
        True,
        True,
        False,
    ]
    real, unknown = (r.model_dump(exclude={"request"}) for r in entries(desk.silo, Requested))
    assert real == unknown

    state_dir = desk.silo.state_dir
    stored = b"".join(path.read_bytes() for path in state_dir.folder.rglob("*") if path.is_file())
    assert b"PERSON-" not in stored
    tag = state_dir.pseudonyms("colours").tag(people[0])
    assert tag not in (state_dir.folder / "ledger" / "ledger.jsonl").read_text()


def test_a_file_whose_ids_are_row_numbers_cannot_change(tmp_path):
    desk = Desk(tmp_path, table_spec(data={"person": None})).start()
    write_table(desk.file, table_rows("bern", 300)[1:])
    desk.gate = Gate(desk.silo.state_dir)  # It has no earlier rows in memory.
    with pytest.raises(RefusalError, match="DATA_UNREADABLE"):
        desk.ask(training=pb.Erasure())
    with pytest.raises(InputError, match="row number"):
        desk.silo.register(
            "colours", describe_file(desk.file, desk.spec.data), cap=desk.job.plan.bound
        )


@pytest.mark.parametrize(
    "person", [" ", "NA", "NULL", "nan", "None", "'", "#N/A", "#REF!", "1.23457E+15"]
)
def test_a_row_without_a_usable_id_is_refused(tmp_path, person):
    data, path = table_spec().data, write_table(tmp_path / "t.csv", [(person, 0, 0, "red")])
    with pytest.raises(InputError, match=r"line 2, column 'id': (the id is missing|a spreadsheet)"):
        check_file(describe_file(path, data), data)


def test_keys_and_state_are_for_their_owner_only(tmp_path):
    Desk(tmp_path).start()
    for party in (tmp_path / "coordinator", tmp_path / "silos" / "bern"):
        files = [path for path in party.rglob("*") if path.is_file()]
        assert [path for path in (party, *files) if path.stat().st_mode & 0o077] == []


def test_the_id_column_may_be_given_by_the_sites_own_name(tmp_path):
    (tmp_path / "a.csv").write_text("Nr,u\n007,1\n")
    (site := tmp_path / "site.yaml").write_text("file: a.csv\ncolumns: {id: Nr}\n")
    assert describe_without_a_job(site, "nr", None) == describe_without_a_job(site, "id", None)
    assert [*read_ids(describe_without_a_job(site, "nr", None)).columns["id"].texts] == ["007"]
