import asyncio
from dataclasses import replace

import pytest

from rescind_coordinator.connections.connection import Connection
from rescind_core.errors import InputError, RescindError
from rescind_crypto.hashing import content_digest
from rescind_ledger.accounting.rdp import bound_for
from rescind_ledger.entries.coordinator import Failed, ModelMade, Summed
from rescind_ledger.entries.silo import Registered, Requested, departure_id
from rescind_silo.agent.handlers import CommandHandler
from rescind_silo.client.rpc import announce
from rescind_silo.gate.gate import Gate, Release
from rescind_silo.gate.validation import permit_for
from tests.support.clock import HOUR
from tests.support.data import SILOS, TRIO, person_id, table_spec, write_tables
from tests.support.erasure import federation_of, stored_models
from tests.support.federation import Federation, charges, fail_at, logged
from tests.support.oracle import oracle_epsilon
from tests.support.trained import trained

LONG = {"training": {"rounds": 8, "local_steps": 1}}


def at_round(monkeypatch, number, action):
    """Act once, while bern works on that round."""
    answer, begun = CommandHandler.answer, []

    async def answering(self, command):
        if self._state_dir.name == "bern" and command.HasField("mask"):
            begun.append(command)
            if len(begun) == number:
                await action()
        return await answer(self, command)

    monkeypatch.setattr(CommandHandler, "answer", answering)


def spent(federation, silo="chur"):
    return len(charges(federation.silos[silo], "training"))


async def test_a_pause_outlasts_a_restart_and_costs_nothing(tmp_path, monkeypatch):
    federation = federation_of(tmp_path, 30, silos=TRIO, **LONG)
    at_round(monkeypatch, 3, lambda: federation.operator.steer("colours", "pause"))
    for _ in range(2):
        async with federation.running():
            await federation.submit()
            await federation.reach("paused")
            await federation.connected()
            assert ((await federation.view("paused")).rounds, spent(federation)) == (3, 3)
    async with federation.running():
        await federation.operator.steer("colours", "resume")
        await federation.finish()
        assert ((await federation.view()).rounds, spent(federation)) == (8, 8)
        with pytest.raises(InputError, match="cannot cancel"):
            await federation.operator.steer("colours", "cancel")


async def test_an_overdue_erasure_ends_a_paused_training(tmp_path, monkeypatch):
    federation = federation_of(tmp_path, 30, **LONG)
    at_round(monkeypatch, 3, lambda: federation.operator.steer("colours", "pause"))
    async with federation.running(repair=0.5):
        await federation.submit()
        await federation.reach("paused")
        await federation.file_person("bern", person_id("bern", 1))
        await federation.finish()
        (certificate,) = await federation.certificates()
    assert (certificate.guarantee, spent(federation)) == ("certified", 3)


async def test_cancelling_destroys_the_weights_and_frees_only_what_is_unspent(
    tmp_path, monkeypatch
):
    federation = federation_of(tmp_path, 30, TRIO, **LONG)
    at_round(monkeypatch, 3, lambda: federation.operator.steer("colours", "cancel"))
    async with federation.running():
        await federation.train()
        assert not any(".safetensors" in path.name for path in federation.files())
        with pytest.raises(RescindError, match="cancelled"):
            await federation.model()
        await federation.file_person("bern", person_id("bern", 1))
        receipt = federation.silos["bern"].requests("colours").receipt(person_id("bern", 1))
        assert "was cancelled" in receipt.read_text()
        with pytest.raises(InputError, match="does not fit"):
            await federation.submit(table_spec(name="as large"))
        await federation.train(table_spec(name="smaller", privacy={"epsilon": 2.5}))
        audit = await federation.audit()
    assert (audit.open_requests, spent(federation)) == (0, 3 + 3)


async def test_a_silo_that_withdraws_trains_no_more_but_still_erases(tmp_path, monkeypatch):
    async def withdraw():
        federation.silos["zug"].leave(federation.job, "withdrawn")

    federation = federation_of(tmp_path, 30, **LONG)
    at_round(monkeypatch, 3, withdraw)
    async with federation.running():
        await federation.train()
        assert (await federation.view()).approvals["zug"] == "withdrawn"
        await federation.file_class("red")
        await federation.finish()
        (certificate,) = await federation.certificates()
    assert spent(federation, "zug") <= 3 < spent(federation) == 8
    assert charges(federation.silos["zug"], "repair")
    assert certificate.confirmations.keys() == set(SILOS)


async def test_a_refusal_is_final_and_the_operator_sees_it(tmp_path):
    async with federation_of(tmp_path, 3).running() as federation:
        document = await federation.operator.submit(federation.spec, SILOS, "colours")
        federation.job, zug = content_digest(document), federation.silos["zug"]
        zug.leave(federation.job, "refused")
        await announce(zug.state_dir, federation.address)
        assert "zug refused it" in (await federation.view("stalled")).why
        with pytest.raises(InputError, match="has refused"):
            zug.approve(document, digest=federation.job)


async def test_a_silo_that_keeps_failing_cannot_drain_the_others(tmp_path, monkeypatch):
    federation = federation_of(tmp_path, 30, SILOS[:3], **LONG)
    with monkeypatch.context() as patch:
        fail_at(patch, "confirm", ["genf"], times=99)
        for _ in range(3):
            async with federation.running():
                with pytest.raises(RescindError, match="genf"):
                    await federation.train()
                assert spent(federation) == 3
    async with federation.running():
        with pytest.raises(
            RescindError, match=r"genf has cost the others .* until the job is resumed"
        ):
            await federation.finish()
        await federation.operator.steer("colours", "resume")
        await federation.finish()
        assert logged(await federation.audit(), ModelMade)[0].rounds == 8 - 3


async def test_jobs_at_once_stay_within_the_cap_of_the_dataset_that_they_share(tmp_path):
    cap = bound_for(epsilon=4, delta=1e-5)
    async with Federation(
        tmp_path, table_spec(), write_tables(tmp_path, TRIO, 30), cap
    ).running() as federation:
        names = ["one", "two", "three"]
        for name in names:
            await federation.operator.submit(
                table_spec(name=name, privacy={"epsilon": 2}, **LONG), TRIO, "colours"
            )
            await federation.operator.steer(name, "pause")
            await federation.submit(table_spec(name=name, privacy={"epsilon": 2}, **LONG))
        with pytest.raises(InputError, match="does not fit"):
            await federation.submit(table_spec(name="too much", privacy={"epsilon": 2}))
        await asyncio.gather(*(federation.operator.steer(name, "resume") for name in names))
        await federation.until(lambda now: sum(job.state == "in service" for job in now.jobs) == 3)
        ledger = (await federation.operator.export_audit())["ledgers/bern.jsonl"]
    assert {charge.job for charge in charges(federation.silos["bern"], "training")[:9]} == set(
        names
    )
    assert oracle_epsilon(ledger, 1e-5, [cap.order]) <= 4


async def test_after_sigterm_the_sum_under_way_ends_and_no_other_begins(tmp_path, monkeypatch):
    async def signalled():
        draining.set_result(asyncio.create_task(federation.coordinator.drain(30)))

    federation, draining = federation_of(tmp_path, 30, silos=TRIO, **LONG), asyncio.Future()
    at_round(monkeypatch, 3, signalled)
    async with federation.running():
        await federation.submit()
        await (await draining)
    assert spent(federation) == 3
    async with federation.running():
        await federation.finish()
        assert (await federation.view()).rounds == 8


async def test_an_agent_that_is_told_to_stop_stays_for_the_sum_under_way(tmp_path, monkeypatch):
    async def signalled():
        draining.set_result(asyncio.create_task(federation.agents["bern"].drain(30)))

    federation, draining = federation_of(tmp_path, 30, SILOS[:3], **LONG), asyncio.Future()
    at_round(monkeypatch, 3, signalled)
    async with federation.running():
        await federation.submit()
        await (await draining)
        await federation.stop_agent("bern")
        assert ((await federation.view("waiting")).rounds, spent(federation)) == (3, 3)


async def test_a_silo_that_keeps_the_others_waiting_is_left_out(tmp_path, monkeypatch):
    async def asking(self, command, bulk, ask=Connection.ask):
        if command.HasField("share") and self is federation.coordinator.pool.connections.get("zug"):
            raise TimeoutError
        return await ask(self, command, bulk)

    monkeypatch.setattr(Connection, "ask", asking)
    async with federation_of(tmp_path, 30, **LONG).running() as federation:
        await federation.train()
        assert [failed.dropped for failed in logged(await federation.audit(), Failed)] == [
            ("zug",)
        ] * 3
        assert "zug has cost the others" in (await federation.view()).why


async def test_a_silo_whose_charge_is_for_another_sum_is_dropped(tmp_path, monkeypatch):
    def citing_an_old_charge(self, assignment, release=Gate.release):
        released = release(self, assignment)
        first.setdefault(self._state_dir.name, released.charge)
        return Release(first["zug"], released.words) if self._state_dir.name == "zug" else released

    first = {}
    monkeypatch.setattr(Gate, "release", citing_an_old_charge)
    async with federation_of(tmp_path, 30).running() as federation:
        await federation.train()
        assert {tuple(sorted(s.charges)) for s in logged(await federation.audit(), Summed)} == {
            SILOS[:3]
        }


async def test_a_silo_whose_charge_names_another_run_is_dropped(tmp_path, monkeypatch):
    def misnaming(assignment, state_dir, ledger):
        permit = permit_for(assignment, state_dir, ledger)
        if state_dir.name != "zug" or not permit.run:
            return permit
        return replace(permit, run=permit.run.model_copy(update={"requests": "0" * 64}))

    monkeypatch.setattr("rescind_silo.gate.gate.permit_for", misnaming)
    async with federation_of(tmp_path, 30).running() as federation:
        await federation.train()
        await federation.file_person("chur", "nobody")
        await federation.finish()
        sums = [one for one in logged(await federation.audit(), Summed) if one.run]
    assert {tuple(sorted(one.charges)) for one in sums} == {SILOS[:3]}


async def test_an_erasure_ends_even_if_the_coordinators_weights_stay_damaged(tmp_path, clock):
    async with federation_of(tmp_path, 30, TRIO).running(repair=HOUR) as federation:
        await federation.train()
        for path in tmp_path.glob("*/**/jobs/*/*.safetensors"):
            path.write_bytes(b"damaged")
        await federation.file_class("red")
        await federation.view("stalled")
        clock.advance(HOUR)
        await federation.view("withdrawn")
        (certificate,) = await federation.certificates()
    assert (certificate.guarantee, stored_models(federation, "coordinator")) == ("withdrawn", [])


async def test_weights_that_were_put_back_in_time_are_not_given_up(tmp_path, clock):
    async with federation_of(tmp_path, 30, silos=TRIO).running(repair=HOUR) as federation:
        await federation.train()
        whole = federation.files("coordinator/jobs")
        for path in whole:
            path.write_bytes(b"damaged")
        await federation.file_class("red")
        await federation.view("stalled")
        for path, data in whole.items():
            path.write_bytes(data)
        clock.advance(HOUR)
        await federation.view("in service")
        (certificate,) = await federation.certificates()
    assert certificate.guarantee == "approximate"


async def sign(federation, silo, entry):
    state_dir = federation.silos[silo].state_dir
    with state_dir.journal.open():
        state_dir.journal.append(entry)
    await announce(state_dir, federation.address)


async def test_a_silo_cannot_have_anothers_request_count_as_served(tmp_path):
    federation = await trained(tmp_path, 30)
    async with federation.running():
        await sign(
            federation,
            "chur",
            Requested(request=departure_id("colours", "bern"), dataset="colours"),
        )
        await federation.file(["genf"], "restrict_person", "somebody")
        (restriction,) = federation.silos["genf"].requests("colours").in_force()
        await sign(federation, "chur", Requested(request=restriction.request, dataset="colours"))
        assert federation.coordinator.runner("colours").job.requests.erasures() == {}
        await federation.file_silo("bern")
        assert [r.scope for r in (await federation.view()).requests if not r.restricts] == ["silo"]


async def test_a_ledger_that_does_not_verify_is_shown_and_spoils_exports_only_until_its_erasure(
    tmp_path,
):
    federation = await trained(tmp_path, 30)
    async with federation.running(absence=1):
        await sign(federation, "zug", Registered(dataset="colours", unit="row", cap=None))
        assert (
            "The ledger of zug does not verify"
            in (await federation.operator.look()).concerns[0].text
        )
        with pytest.raises(RescindError, match=r"ledgers/zug\.jsonl: line \d+: it changes"):
            await federation.audit()
        await federation.operator.revoke("zug")
        await federation.file_silo("zug", by=SILOS[:3])
        await federation.finish()
        assert (await federation.audit()).missing_ledgers == ["zug"]
