"""A coordinator that claims too much of a refresh is refused, by silos and by the verifier."""

from dataclasses import replace

import pytest

from rescind_coordinator.erasure import certificates as issuing
from rescind_core.errors import ProtocolError
from rescind_ledger.entries.certificate import Certificate
from rescind_ledger.entries.chain import read_chain, sign_next
from rescind_ledger.entries.coordinator import AmendmentAdopted, ModelMade
from rescind_ledger.entries.silo import Spend, TrainingBegun
from rescind_ledger.export.exported_chain import ExportedChain, VerificationError
from rescind_ledger.verify.log_checks import check_rosters
from rescind_ledger.verify.verifier import verify
from rescind_silo.erasure import certificates
from tests.support.data import SILOS, person_id, table_rows, write_table
from tests.support.erasure import refreshing
from tests.support.forger import LEDGER, LOG, Export


class TwoMonths(Export):
    """An erasure, a refresh that makes it exact and takes in a member, and another erasure."""

    async def _run(self):
        async with self.federation.running() as federation:
            await federation.train()
            await federation.file_person("bern", person_id("bern", 1))
            federation.enrol(
                "zug", write_table(federation.folder / "zug.csv", table_rows("zug", 99))
            )
            await federation.operator.amend(federation.job, ["zug"])
            await federation.approve_amendment(SILOS)
            await federation.refresh()
            job = federation.coordinator.runner(federation.job).job
            (self.delivery,) = issuing._deliveries(job, job.requests.erasure_runs()[-1], "bern")
            await federation.file_person("bern", person_id("bern", 2))
            await federation.finish()
            return await federation.operator.export_audit()

    def issued(self):
        return [r.entry for r in read_chain(self.files[LOG]) if isinstance(r.entry, Certificate)]

    def made_exact(self):
        """Return the later erasure's certificate, as if the earlier refresh had served it."""
        _, exact, later = self.issued()
        own = {"request", "signed_requests", "requested_at", "deadline"}
        return exact.model_copy(
            update={name: getattr(later, name) for name in own}
            | {"first_sealed_at": later.sealed_at}
        )

    def offer(self, certificate):
        order = type(self.delivery)()
        order.CopyFrom(self.delivery)
        order.lines[:] = [
            sign_next(certificate, next(read_chain(self.files[LOG])).head, self.keys[LOG]).line
        ]
        certificates.take(self.federation.silos["bern"].state_dir, self.federation.job, order)


@pytest.fixture(scope="module")
def real(tmp_path_factory):
    return TwoMonths(refreshing(tmp_path_factory.mktemp("export")))


def test_a_silo_signs_only_for_a_refresh_that_began_after_its_request(real):
    real.offer(real.issued()[1])
    for forged in (real.made_exact(), real.issued()[2].model_copy(update={"retired": True})):
        with pytest.raises(ProtocolError):
            real.offer(forged)
    assert "is due" in real.federation.receipt("bern", person_id("bern", 2))


def test_the_verifier_refuses_that_too(real):
    verify(real.extended(LOG, real.issued()[1]))
    with pytest.raises(VerificationError, match="began before the request of bern"):
        verify(real.extended(LOG, real.made_exact()))


@pytest.mark.parametrize(
    ("kind", "change", "problem"),
    [
        (Certificate, {"refresh": 1}, "names another refresh"),
        (Certificate, {"retired": True}, "claims more"),
        (Certificate, {"carried_over": ("nothing",)}, "carried over"),
        (ModelMade, {"refresh": 2, "requests": ()}, "rounds that have no sum"),
    ],
)
def test_the_log_cannot_claim_a_refresh_or_a_retirement(real, kind, change, problem):
    with pytest.raises(VerificationError, match=problem):
        verify(real.extended(LOG, real.last(LOG, kind).model_copy(update=change)))


def test_a_member_needs_every_approval_in_the_export(real):
    adopted = real.last(LOG, AmendmentAdopted)
    with pytest.raises(VerificationError, match="does not follow"):
        verify(real.extended(LOG, adopted))
    log = ExportedChain(real.files, LOG)
    ledgers = {silo: ExportedChain(real.files, f"ledgers/{silo}.jsonl") for silo in SILOS}
    at = next(n for n, record in enumerate(log.records) if record.entry == adopted)
    for change, problem in (
        (
            {"approvals": {s: head for s, head in adopted.approvals.items() if s != "genf"}},
            "lacks a member's approval",
        ),
        (
            {"amendment": adopted.amendment.model_copy(update={"threshold": 4})},
            "approved another amendment",
        ),
    ):
        log.records[at] = replace(log.records[at], entry=adopted.model_copy(update=change))
        with pytest.raises(VerificationError, match=problem):
            check_rosters(log, ledgers, adopted.amendment.roster)


@pytest.mark.parametrize(
    ("kind", "change", "problem"),
    [
        (Spend, {"intakes": (1, 1)}, "other intakes than its training reads"),
        (Spend, {"intakes": None}, "other intakes than its training reads"),
        (
            TrainingBegun,
            {"number": 2, "intakes": (1, 1)},
            "other intakes than those that have a training left",
        ),
        (TrainingBegun, {"number": 2, "size": 5}, "not that of its intakes"),
    ],
)
def test_a_ledger_cannot_name_wrong_intakes(real, kind, change, problem):
    with pytest.raises(VerificationError, match=problem):
        verify(real.extended(LEDGER, real.last(LEDGER, kind).model_copy(update=change)))
