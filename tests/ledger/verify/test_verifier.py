import time
from datetime import timedelta

import pytest

from rescind_crypto.identity import Identity
from rescind_ledger.entries.certificate import MEANINGS, Certificate, one_month_after
from rescind_ledger.entries.chain import read_chain, sign_next
from rescind_ledger.entries.coordinator import Acted, Downloaded, Exported, ModelMade, Summed
from rescind_ledger.entries.head import LedgerEnd
from rescind_ledger.entries.opening import Opened
from rescind_ledger.entries.silo import Requested, Spend
from rescind_ledger.export.exported_chain import VerificationError
from rescind_ledger.verify.verifier import verify
from tests.support.data import SILOS, table_spec, write_tables
from tests.support.federation import Federation
from tests.support.forger import LEDGER, LOG, Export


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    folder = tmp_path_factory.mktemp("export")
    return Export(Federation(folder, table_spec(), write_tables(folder, SILOS[:3])))


def test_a_true_export_verifies_also_with_windows_line_ends_in_its_chains(real):
    files = real.files | {LEDGER: real.files[LEDGER].replace(b"\n", b"\r\n")}
    assert verify(files).spending == verify(real.files).spending
    assert verify(real.extended(LOG, real.last(LOG, Certificate))).open_requests == 0


@pytest.mark.parametrize("file", [LOG, LEDGER])
def test_no_line_can_be_edited_moved_repeated_removed_or_cut_off(real, file):
    lines = real.files[file].splitlines(keepends=True)
    for at, line in enumerate(lines):
        before, after = lines[:at], lines[at + 1 :]
        forgeries = [
            [*before, line.replace(b'"time":"2', b'"time":"1'), *after],
            [*before, line, line, *after],
            [*before, *after],
            before,
        ]
        if after:
            forgeries.append([*before, after[0], line, *after[1:]])
        for forged in forgeries:
            with pytest.raises(VerificationError, match=file):
                verify(real.files | {file: b"".join(forged)})


@pytest.mark.parametrize(
    "edit",
    [
        lambda text: text.replace(b'"steps":4', b'"steps":1', 1),
        lambda text: text.replace(b'"steps":4', b'"steps":1,"steps":4', 1),
        lambda text: text[:-30],
        lambda text: text + b"\xff\n",
        lambda text: text + b"[]\n",
    ],
)
def test_a_damaged_ledger_is_named_by_its_line(real, edit):
    with pytest.raises(VerificationError, match=rf"{LEDGER}: line \d+"):
        verify(real.files | {LEDGER: edit(real.files[LEDGER])})


def test_no_file_can_be_missing_changed_or_added(real):
    for name in real.files:
        with pytest.raises(VerificationError, match=name):
            verify({other: data for other, data in real.files.items() if other != name})
        with pytest.raises(VerificationError, match=name):
            verify(real.files | {name: real.files[name].replace(b"1", b"2")})
    with pytest.raises(VerificationError, match="ghost"):
        verify(real.files | {"ledgers/ghost.jsonl": real.files[LEDGER]})


@pytest.mark.parametrize("own_key", [True, False])
def test_a_ledger_that_was_signed_anew_without_a_charge_fails(real, own_key):
    key = real.keys[LEDGER] if own_key else Identity.generate()
    entries = [record.entry for record in read_chain(real.files[LEDGER])]
    entries.remove(real.last(LEDGER, Spend))
    records = [sign_next(Opened(name="bern", key=key.public.key), None, key)]
    for entry in entries[1:]:
        records.append(sign_next(entry, records[-1].head, key))
    with pytest.raises(VerificationError, match=LEDGER):
        verify(real.files | {LEDGER: "\n".join(record.line for record in records).encode()})


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({}, "over budget"),
        ({"cohort": (0.0, 1.0)}, "not the approved mechanism"),
        ({"noise_multiplier": 99.0}, "not the approved mechanism"),
        ({"job_digest": "0" * 64}, "not approved"),
    ],
)
def test_a_signed_charge_must_still_fit_its_approval(real, change, problem):
    entries = (record.entry for record in read_chain(real.files[LEDGER]))
    training = next(e for e in entries if isinstance(e, Spend) and e.purpose == "training")
    charge = Spend(**training.model_dump() | change)
    with pytest.raises(VerificationError, match=problem):
        verify(real.extended(LEDGER, charge))


def test_a_sum_needs_its_charges(real):
    uncharged = real.last(LOG, Summed).model_copy(update={"task": "0" * 64})
    with pytest.raises(VerificationError, match="was not charged"):
        verify(real.extended(LOG, uncharged))


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        (lambda c: {"guarantee": "certified"}, "claims more"),
        (lambda c: {"meaning": MEANINGS["certified"]}, "claims more"),
        (lambda c: {"erased_class": "blue"}, "not for what was requested"),
        (lambda c: {"signed_requests": {"bern": c.signed_requests["bern"]}}, "lacks a silo's"),
        (lambda c: {"confirmations": {}}, "leaves out a silo"),
        (lambda c: {"model_before": c.model_after}, "repair that the log does not show"),
        (lambda c: {"repair": c.repair.model_copy(update={"rounds": 9})}, "repair that the log"),
        (
            lambda c: {"method": "retrain", "guarantee": "exact"},
            "repair that the log does not show",
        ),
        (lambda c: {"guarantee": "exact", "meaning": MEANINGS["exact"]}, "claims more"),
        (lambda c: {"departed": ("genf",)}, "without the signatures"),
        (lambda c: {"repair": None}, "method that did not run"),
        (lambda c: {"check": type(c.check)(verdict="passed")}, "verdict"),
    ],
)
def test_a_signed_certificate_cannot_claim_more_than_the_entries_show(real, change, problem):
    certificate = real.last(LOG, Certificate)
    with pytest.raises(VerificationError, match=problem):
        verify(real.extended(LOG, certificate.model_copy(update=change(certificate))))


def test_only_an_erased_silos_ledger_may_be_missing(real):
    with pytest.raises(VerificationError, match="the file is missing"):
        verify({name: data for name, data in real.files.items() if name != LEDGER})


def test_a_charge_pays_for_one_sum_and_a_round_needs_its_sum(real):
    with pytest.raises(VerificationError, match="paid for an earlier sum"):
        verify(real.extended(LOG, real.last(LOG, Summed)))
    made = real.last(LOG, ModelMade).model_copy(update={"requests": (), "rounds": 1})
    with pytest.raises(VerificationError, match="rounds that have no sum"):
        verify(real.extended(LOG, made))


def test_a_charge_for_a_task_that_the_log_lacks_fails(real):
    lost = sign_next(
        Acted(by="nobody", action="lost"), real.last(LEDGER, Spend).coordinator_head, real.keys[LOG]
    )
    charge = real.last(LEDGER, Spend).model_copy(update={"coordinator_head": lost.head})
    with pytest.raises(VerificationError, match="not the line that the other side saw"):
        verify(real.extended(LEDGER, charge))


DAY = timedelta(days=1)


def moved(certificate):
    later = certificate.requested_at + 9 * DAY
    return {"requested_at": later, "deadline": one_month_after(later)}


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        (lambda c: {"earlier_downloads": ()}, "does not list the downloads"),
        (moved, "does not have the dates"),
        (lambda c: {"deadline": c.deadline + DAY}, "does not have the dates"),
        (lambda c: {"sealed_at": c.sealed_at - DAY / 100}, "was not sealed when it says"),
        (lambda c: {"limits": "Backups were erased too."}, "does not state its limits"),
        (lambda c: {"job": "another"}, "names another job"),
        (lambda c: {"unit": "row"}, "another unit"),
        (lambda c: {"repair": c.repair.model_copy(update={"adapter_weights": 1})}, "adapter"),
        (lambda c: {"repair": c.repair.model_copy(update={"rounds": 1})}, "does not show"),
        (lambda c: {"repair": c.repair.model_copy(update={"followed_by": "fused"})}, "not show"),
        (lambda c: {"repair": c.repair.model_copy(update={"replayed_shards": (0,)})}, "shards"),
    ],
)
def test_each_field_of_a_certificate_is_what_the_chains_give(real, change, problem):
    assert verify(real.rewritten(Certificate, lambda c: c)).certificates
    with pytest.raises(VerificationError, match=problem):
        verify(real.rewritten(Certificate, lambda c: c.model_copy(update=change(c))))
    later_issue = (true := real.last(LOG, Certificate)).model_copy(update=change(true))
    with pytest.raises(VerificationError):
        verify(real.extended(LOG, later_issue))


def test_a_check_needs_its_sum(real):
    assert real.last(LOG, Summed).purpose == "check"
    with pytest.raises(VerificationError, match="a check that never ran"):
        verify(real.rewritten(Summed, lambda _: Acted(by="nobody", action="nothing")))


def test_destroyed_weights_cannot_be_downloaded_or_brought_back(real):
    download, repair = real.last(LOG, Downloaded), real.last(LOG, ModelMade)
    assert verify(real.extended(LOG, download.model_copy(update={"model": repair.model})))
    with pytest.raises(VerificationError, match="weights that were destroyed"):
        verify(real.extended(LOG, download))
    back = {"model": download.model, "parent": repair.model, "requests": (), "rounds": 0}
    with pytest.raises(VerificationError, match="does not follow from the one before"):
        verify(real.extended(LOG, repair.model_copy(update=back)))


def test_a_ledger_that_was_cut_back_to_an_earlier_head_shows(real):
    records = list(read_chain(real.files[LEDGER]))
    request = Requested(request="0" * 32, dataset="colours")
    hidden, exported = (
        sign_next(request, records[-1].head, real.keys[LEDGER]),
        real.last(LOG, Exported),
    )
    ends = exported.ends | {
        "bern": LedgerEnd.signed(hidden.head, int(time.time()), real.keys[LEDGER])
    }
    old = LedgerEnd.signed(records[-1].head, int(time.time()) - 86400, real.keys[LEDGER])
    assert verify(real.files).unconfirmed == []
    for lie in ({"ends": ends}, {"ends": {}}, {"ends": exported.ends | {"bern": old}}):
        with pytest.raises(VerificationError, match="did not sign that its ledger ended there"):
            verify(real.rewritten(Exported, lambda e, lie=lie: e.model_copy(update=lie)))
    for excuse in ({"ends": {}, "absent": SILOS[:3]}, {"ends": {}, "format": 2}):
        excused = real.rewritten(Exported, lambda e, excuse=excuse: e.model_copy(update=excuse))
        assert verify(excused).unconfirmed == list(SILOS[:3])
