"""What the gate does with departures, subtraction, restrictions and certificates."""

from datetime import UTC, datetime

import pytest

from rescind_core.errors import InputError, ProtocolError
from rescind_crypto.identity import Identity
from rescind_learning.spec.data_spec import Label
from rescind_ledger.entries.certificate import Certificate
from rescind_ledger.entries.chain import sign_next
from rescind_ledger.entries.head import Head
from rescind_ledger.entries.silo import Policy
from rescind_proto import pb
from rescind_silo.erasure import certificates, sealing
from rescind_silo.refusal import RefusalError
from tests.support.data import table_spec
from tests.support.desk import Desk, evaluated, held_out, refusal

NOTHING = pb.Empty()


def erasure_of(desk, *signers):
    return [desk.erasure(signer).requests[0] for signer in signers]


@pytest.fixture
def approved(tmp_path):
    """All three silos have approved the job, so each can file a departure."""
    desk = Desk(tmp_path).start()
    for silo in desk.silos.values():
        silo.approve(desk.submit(), digest=desk.digest)
        silo.set_policy(Policy(allow_pairs=True))
    return desk


def test_a_silo_is_out_only_by_its_own_word_or_that_of_all_others_and_then_for_good(approved):
    approved.silos["chur"].requests("colours").erase_silo("genf")
    assert (
        refusal(approved, training=pb.Erasure(), departures=erasure_of(approved, "chur"))
        == "NOT_REQUESTED"
    )
    assert refusal(approved, subtraction=approved.erasure("chur")) == "NOT_REQUESTED"
    approved.silo.requests("colours").erase_silo("genf")
    terms = approved.gate.admit(
        approved.task(training=pb.Erasure(), departures=erasure_of(approved, "chur", "bern"))
    )
    assert (terms.roster.keys(), terms.threshold) == ({"bern", "chur"}, 2)
    with pytest.raises(ProtocolError, match="has left"):
        approved.ask(training=pb.Erasure())


def test_a_silo_that_has_left_gives_its_rows_only_to_the_method_that_it_named(approved):
    approved.silo.requests("colours").erase_silo("bern", "scrub")
    assert refusal(approved, training=pb.Erasure()) == "HAS_LEFT"
    assert refusal(approved, repair=approved.erasure(), loss="bad-teacher") == "HAS_LEFT"
    assert refusal(approved, repair=approved.erasure(), loss="recover") == "NOT_REQUESTED"
    assert approved.ask(repair=approved.erasure(), loss="scrub").any()


def test_a_running_total_leaves_only_for_a_departure_and_only_in_a_sum_of_all(tmp_path):
    desk = Desk(tmp_path, silos=("bern", "chur", "genf", "uri", "zug")).start()
    desk.silo.requests("colours").erase_person("somebody")
    assert refusal(desk, subtraction=desk.erasure()) == "NOT_REQUESTED"
    desk.silos["zug"].approve(desk.submit(), digest=desk.digest)
    desk.silos["zug"].requests("colours").erase_silo("zug")
    query = {"subtraction": desk.erasure("zug"), "departures": erasure_of(desk, "zug")}
    assert desk.gate.admit(desk.task(**query)).threshold == 4
    query["subtraction"].rounds.add(task=b"round", weight=1, silos=["chur", "zug"])
    with pytest.raises(ProtocolError, match="fewer silos"):
        desk.gate.admit(desk.task(**query))


def test_without_noise_no_total_leaves_that_would_disclose_a_silo_against_its_will(tmp_path):
    desk = Desk(tmp_path, table_spec(privacy="none"), silos=("bern", "chur", "genf", "zug")).start()
    desk.silos["zug"].approve(desk.submit(), digest=desk.digest)
    desk.silos["zug"].requests("colours").erase_silo("zug", "retrain")
    subtraction = desk.erasure("zug")
    subtraction.rounds.add(task=b"round", weight=1, silos=["chur", "genf", "zug"])
    assert (
        refusal(desk, subtraction=subtraction, departures=erasure_of(desk, "zug"))
        == "NO_RUNNING_TOTAL"
    )


def test_a_policy_that_was_tightened_stops_a_sum_of_this_silo_alone(tmp_path):
    desk = Desk(tmp_path).start()
    desk.silo.set_policy(Policy(allow_alone=True))
    desk.silo.requests("colours").erase_person("somebody", "fedquit")
    erasure = desk.erasure()
    desk.silo.set_policy(Policy())
    assert refusal(desk, repair=erasure, loss="fedquit") == "POLICY_FORBIDS"


def test_a_restricted_person_is_not_read_until_the_lift_and_nothing_is_destroyed_for_them(tmp_path):
    exact = Desk(tmp_path, table_spec(privacy="none", data={"holdout": 0.9})).start()
    persons, requests = held_out(exact), exact.silo.requests("colours")
    requests.restrict_person(persons[0][0])
    restriction = exact.erasure()
    assert evaluated(exact) == len(persons) - 1
    with pytest.raises(RefusalError):
        sealing.seal(exact.silo.state_dir, exact.digest, pb.Seal(erasure=restriction))
    requests.lift_person(persons[0][0])
    assert evaluated(exact) == len(persons)
    assert refusal(exact, repair=restriction) == "NOT_REQUESTED"


def test_a_receipt_is_written_only_for_a_certificate_that_the_silos_own_ledger_bears_out(tmp_path):
    desk = Desk(tmp_path).start()
    requests = desk.silo.requests("colours")
    requests.erase_person("somebody")
    sealing.seal(desk.silo.state_dir, desk.digest, pb.Seal(erasure=desk.erasure(), model="1" * 64))
    now, coordinator = (
        datetime.now(UTC),
        Identity((desk.folder / "coordinator" / "identity.key").read_bytes()),
    )
    true = Certificate(
        **dict.fromkeys(["erased_class", "bound", "repair"]),
        **dict.fromkeys(["model_before", "model_after"], "1" * 64),
        **dict.fromkeys(["requested_at", "deadline", "sealed_at"], now),
        signed_requests={},
        confirmations={},
        pending=["zug"],
        earlier_downloads=[],
        request=requests.in_force()[0].request,
        job="colours",
        job_digest=desk.digest,
        scope="person",
        method="none",
        guarantee="certified",
        meaning="",
        check={},
    )

    def take(signer=coordinator, **changes):
        line = sign_next(
            true.model_copy(update=changes), Head.signed(1, "0" * 64, signer), signer
        ).line
        certificates.take(desk.silo.state_dir, desk.digest, pb.Certify(lines=[line]))

    for lie in (
        {"guarantee": "exact"},
        {"guarantee": "exact", "method": "sisa"},
        {"guarantee": "exact", "method": "retrain"},
        {"method": "fused"},
        {"model_after": "2" * 64},
        {"request": "../x"},
        {"signer": Identity.generate()},
    ):
        with pytest.raises(ProtocolError):
            take(**lie)
    assert requests.receipt("somebody") is None
    take()
    text = " ".join(requests.receipt("somebody").read_text().split())
    assert "The model was not changed. Yet to confirm that they hold no old copy: zug." in text


def test_rows_that_were_erased_before_a_job_are_never_opened_to_it(tmp_path):
    desk = Desk(tmp_path, table_spec(privacy="none", data={"holdout": 0.9}))
    desk.silo.requests("colours").erase_class(desk.spec.data, "red")
    desk.submit()
    old = desk.erasure()
    assert desk.start().ask(check=old)[4:].sum() == 0


def test_a_task_cannot_pass_for_a_fresh_start_or_take_a_loss_that_is_not_its_own(tmp_path):
    desk = Desk(tmp_path, table_spec(privacy="none")).start()
    desk.silo.requests("colours").erase_class(desk.spec.data, "red")
    with_adapter = desk.erasure()
    bare = pb.Erasure(requests=with_adapter.requests, seed=b"seed")
    with_base = pb.Erasure(requests=bare.requests, seed=b"seed", base=desk.task().task.model)
    for query in (
        {"retraining": bare, "loss": "rule-out"},
        {"retraining": with_base, "loss": "retrain"},
        {"retraining": with_adapter, "loss": "retrain"},
        {"training": {}, "loss": "newton"},
    ):
        with pytest.raises(ProtocolError):
            desk.ask(**query)
    assert desk.ask(retraining=bare, loss="retrain").any()


def test_one_departure_gets_the_totals_of_one_list_of_rounds(tmp_path):
    desk = Desk(tmp_path, silos=("bern", "chur", "genf", "zug")).start()
    desk.silos["zug"].approve(desk.submit(), digest=desk.digest)
    desk.silos["zug"].requests("colours").erase_silo("zug")
    query = {"subtraction": desk.erasure("zug"), "departures": erasure_of(desk, "zug")}
    desk.ask(**query)
    desk.ask(**query)
    query["subtraction"].rounds.add(task=b"round", weight=1, silos=["chur", "genf", "zug"])
    assert refusal(desk, **query) == "NO_RUNNING_TOTAL"


def test_a_silo_keeps_one_class(tmp_path):
    desk = Desk(tmp_path)
    requests, data = desk.silo.requests("colours"), desk.spec.data
    requests.erase_class(data, "red")
    requests.restrict_class(data, "green")
    for close in (requests.erase_class, requests.restrict_class):
        with pytest.raises(InputError, match="no class to predict"):
            close(data, "blue")
    assert requests.erase_class(data, "green")


def test_a_silo_keeps_a_class_for_each_job_whatever_it_is_named_there(tmp_path):
    two = table_spec(
        data={"label": {"column": "colour", "classes": {"a": ["red"], "b": ["green", "blue"]}}}
    )
    desk = Desk(tmp_path, two)
    desk.silo.approve(desk.submit(), digest=desk.digest)
    requests, three = desk.silo.requests("colours"), table_spec().data
    requests.erase_class(three, "red")
    requests.erase_class(three, "green")
    wider = three.model_copy(update={"label": Label(column="colour", classes=["blue", "black"])})
    with pytest.raises(InputError, match="no class to predict"):
        requests.erase_class(wider, "blue")
