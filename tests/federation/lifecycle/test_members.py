"""A job's members over the years: amendments, successors, retirement, and names."""

import pytest

from rescind_core.errors import InputError, RescindError
from rescind_core.kinds.tasks import Purpose
from rescind_ledger.accounting.budget import budget_of
from rescind_ledger.entries.coordinator import Steered
from rescind_ledger.entries.silo import Refused, Sealed
from rescind_silo.client.rpc import announce
from tests.support.data import SILOS, person_id, table_rows, table_spec, write_table
from tests.support.erasure import federation_of, predictions, refreshing
from tests.support.federation import charges, entries, logged

PERSON = person_id("bern", 7)


def enrol(federation, name):
    federation.enrol(
        name, write_table(federation.folder / "data" / f"{name}.csv", table_rows(name, 300))
    )


async def test_a_silo_joins_at_the_refresh_after_every_member_has_approved(tmp_path):
    federation = refreshing(tmp_path, times=4)
    async with federation.running():
        await federation.train()
        await federation.file_class("blue")
        await federation.finish()
        enrol(federation, "zug")
        await federation.operator.amend(federation.job, ["zug"])
        await federation.approve_amendment(["bern", "chur", "zug"])
        await federation.file_person("zug", person_id("zug", 1))  # No model has seen them.
        await federation.refresh()
        assert (await federation.view()).amendment.awaited == ["genf"]
        assert not charges(federation.silos["zug"])

        await federation.file_person("bern", PERSON)
        await federation.approve_amendment(["genf"])
        await federation.refresh()
        await federation.file_person("zug", person_id("zug", 2))
        await federation.finish()
        audit, view = await federation.audit(), await federation.view()
    assert view.rounds_of == dict.fromkeys(SILOS, 2)
    assert [(c.guarantee, len(c.confirmations)) for c in audit.certificates.values()] == [
        ("exact", 3),
        ("exact", 4),
        ("certified", 4),
    ]
    assert audit.open_requests == 0
    with federation.silos["zug"].state_dir.journal.open() as ledger:
        assert [one.name for one in ledger.suppressed_classes("colours")] == ["blue"]
    assert not any(entries(silo, Refused) for silo in federation.silos.values())


async def test_a_silo_that_the_others_erased_stays_out_when_another_joins(tmp_path):
    federation = refreshing(tmp_path, times=4, silos=SILOS)
    founders = list(SILOS[:3])
    async with federation.running(absence=0.2):
        await federation.train()
        await federation.file_person("zug", person_id("zug", 1))
        await federation.finish()
        await federation.stop_agent("zug")
        enrol(federation, "basel")
        await federation.operator.amend(federation.job, ["basel"])
        await federation.file_silo("zug", by=founders)
        await federation.finish()
        assert (await federation.view()).amendment.outdated
        with pytest.raises(InputError, match="zug was erased"):
            await federation.operator.amend(federation.job, ["zug"])
        await federation.operator.amend(federation.job, ["basel"])
        await federation.approve_amendment([*founders, "basel"])
        await federation.refresh()
        assert [(c.guarantee, c.pending) for c in await federation.certificates()] == [
            ("exact", ()),
            ("exact", ("zug",)),
        ]

        federation.start_agent("zug")
        await federation.connected()
        await federation.file_silo("basel")
        await federation.finish()
        certificates, status = await federation.certificates(), await federation.operator.look()
    assert [(c.method, c.pending) for c in certificates] == [
        ("retrain", ()),
        ("retrain", ()),
        ("subtract", ()),
    ]
    assert "never used the data" in federation.receipt("zug", person_id("zug", 1))
    assert status.default_roster("colours") == founders
    assert not any(entries(silo, Refused) for silo in federation.silos.values())


async def test_a_restriction_of_a_class_holds_at_a_silo_that_joins(tmp_path):
    federation = refreshing(tmp_path)
    async with federation.running():
        await federation.train()
        for action in ("restrict_class", "lift_class", "restrict_class"):
            await federation.file(SILOS[:3], action, federation.spec.data, "blue")
        await federation.finish()
        enrol(federation, "zug")
        await federation.operator.amend(federation.job, ["zug"])
        await federation.approve_amendment(SILOS)
        await federation.refresh()
        assert 2 not in predictions(await federation.model())
        await federation.file(SILOS, "lift_class", federation.spec.data, "blue")
        await federation.finish()
        assert {request.state for request in (await federation.view()).requests} == {"ended"}


async def test_retiring_destroys_the_model_frees_the_budget_and_the_name(tmp_path):
    federation = refreshing(tmp_path, times=12, silos=SILOS)
    bern = federation.silos["bern"]
    async with federation.running(absence=0.2):
        await federation.train()
        await federation.file_person("bern", PERSON)
        await federation.finish()
        with pytest.raises(InputError, match="still uses"):
            bern.unregister("colours")
        await federation.stop_agent("zug")
        await federation.operator.steer("colours", "retire")
        await federation.finish()
        assert [c.pending for c in await federation.certificates()] == [("zug",)]
    async with federation.running():
        await federation.connected()
        await federation.finish()
        await federation.file_person("bern", person_id("bern", 8))
        await federation.finish()
        audit, view = await federation.audit(), await federation.view("retired")
        with pytest.raises(RescindError, match="is retired"):
            await federation.model()
        (certificate,) = audit.certificates.values()
        assert (certificate.retired, certificate.guarantee, certificate.pending) == (
            True,
            "withdrawn",
            (),
        )
        assert (audit.open_requests, len(view.requests)) == (0, 1)
        assert not [path for path in federation.files() if ".safetensors" in path.name]
        assert all(entries(silo, Sealed)[-1].model is None for silo in federation.silos.values())
        assert "retired and destroyed" in federation.receipt("bern", PERSON)
        (budget,) = audit.budgets["bern"]
        assert budget.reserved == 0 < budget.spent < 0.15

        registration = bern.state_dir.registration("colours")
        bern.unregister("colours")
        bern.register("colours", registration, cap=budget.cap)
        with bern.state_dir.journal.open() as ledger:
            assert budget_of(ledger, "colours") == budget
        assert bern.requests("colours").is_erased(PERSON)

        retired = federation.job
        await federation.train(table_spec(privacy={"epsilon": 3}))
        assert federation.job != retired
        assert await federation.operator.download_model("colours")
        await federation.audit()


async def test_a_successor_retires_its_predecessor_once_it_is_in_service(tmp_path):
    federation = federation_of(tmp_path, silos=SILOS[:3], privacy={"epsilon": 2})
    for silo in federation.silos.values():
        with silo.state_dir.journal.open() as ledger:
            cap = ledger.datasets["colours"].cap.model_copy(update={"epsilon": 5})
        silo.register("colours", silo.state_dir.registration("colours"), cap=cap)
    async with federation.running():
        await federation.train()
        for ask in (
            federation.operator.refresh("colours"),
            federation.operator.amend("colours", ["zug"]),
        ):
            with pytest.raises(InputError, match="--replaces colours"):
                await ask
        successor = table_spec(name="next", privacy={"epsilon": 2}, refresh={"times": 2})
        await federation.submit(successor, replaces="colours")
        await federation.finish()
        status = await federation.until(
            lambda s: {job.state for job in s.jobs} == {"retired", "in service"}
        )
        assert [job.name for job in status.jobs if job.state == "retired"] == ["colours"]
        assert [one.action for one in logged(await federation.audit(), Steered)] == ["retire"]


async def test_a_silo_that_backs_out_does_not_join(tmp_path):
    federation = refreshing(tmp_path)
    async with federation.running():
        await federation.train()
        enrol(federation, "zug")
        await federation.operator.amend(federation.job, ["zug"])
        await federation.approve_amendment(SILOS)
        federation.silos["zug"].leave(federation.job, "withdrawn")
        await announce(federation.silos["zug"].state_dir, federation.address)
        assert (await federation.refresh(even_if_unchanged=True)).number == 1
        view = await federation.view()
    assert (list(view.approvals), view.amendment.awaited) == (list(SILOS[:3]), ["zug"])


async def test_new_members_serve_erasures_although_their_refresh_could_not_run(tmp_path):
    federation = refreshing(tmp_path, times=1, persons=600)
    async with federation.running():
        await federation.train()
        for name in ("zug", "basel"):
            federation.enrol(name, write_table(tmp_path / f"{name}.csv", table_rows(name, 9)))
        await federation.operator.amend(federation.job, ["zug", "basel"])
        await federation.approve_amendment(federation.silos)
        assert (await federation.refresh()).stopped == "impossible"
        await federation.file_class("red")
        await federation.finish()
        assert [(c.method, len(c.confirmations)) for c in await federation.certificates()] == [
            ("fused", 5)
        ]


async def test_a_silo_that_has_withdrawn_still_serves_erasures_after_a_refresh(tmp_path):
    federation = refreshing(tmp_path, times=2, silos=SILOS)
    async with federation.running():
        await federation.train()
        federation.silos["zug"].leave(federation.job, "withdrawn")
        await announce(federation.silos["zug"].state_dir, federation.address)
        await federation.refresh(even_if_unchanged=True)
        await federation.file_silo("genf")
        await federation.file_class("red")
        await federation.finish()
        assert [c.method for c in await federation.certificates()] == ["subtract", "fused"]
    assert len(charges(federation.silos["zug"], Purpose.TRAINING)) == 2
