"""Many requests at once. `make bench-batch` runs 100,000."""

import asyncio

from rescind_coordinator.erasure import batching, certificates
from rescind_silo.agent.handlers import CommandHandler
from rescind_silo.client import rpc
from tests.support.data import TRIO, person_id
from tests.support.erasure import federation_of

PERSONS = [person_id("chur", number) for number in range(60)]


async def test_a_batch_is_served_together_however_slowly_it_arrives(tmp_path, monkeypatch):
    sizes, answer = [], CommandHandler.answer

    async def measured(self, command):
        sizes.append(command.ByteSize())
        return await answer(self, command)

    federation = federation_of(tmp_path, 90, erasure={"method": "retrain"})
    async with federation.running():
        await federation.train()
    monkeypatch.setattr(rpc, "LINES_AT_ONCE", 7)
    monkeypatch.setattr(certificates, "BYTES_OF_LINES", 10_000)
    monkeypatch.setattr(CommandHandler, "answer", measured)
    chur = federation.silos["chur"]
    async with federation.running(absent=["chur"], absence=0.1):
        known = federation.coordinator.ledgers.length("chur")
        chur.requests("colours").erase_persons(PERSONS)
        async with rpc.calling(chur.state_dir.connection(), federation.address) as stub:
            await stub.Announce(rpc.lines_after(chur.state_dir, known))
        await asyncio.wait_for(federation.reach("gathering erasure requests"), 20)
        federation.start_agent("chur")
        await federation.connected()
        await federation.finish()
        issued = await federation.certificates()
    assert [c.guarantee for c in issued] == ["exact"] * len(PERSONS)
    assert len({c.model_after for c in issued}) == 1
    assert len(list(chur.state_dir.folder.glob("receipts/*.txt"))) == len(PERSONS)
    assert max(sizes) < 12_000  # The requests' signed lines alone are 30,000 bytes.


async def test_what_one_seal_cannot_hold_takes_the_next_run_in_whole_batches(tmp_path, monkeypatch):
    monkeypatch.setattr(batching, "LARGEST_BATCH", 5)
    async with federation_of(tmp_path, 30, TRIO).running() as federation:
        await federation.train()
        async with federation.operator.holding_erasures(federation.job):
            for batch in (PERSONS[:3], PERSONS[3:7], PERSONS[7:9]):
                await federation.file(["chur"], "erase_persons", batch)
        await federation.finish()
        runs = federation.coordinator.runner(federation.job).job.requests.erasure_runs()
        assert (await federation.audit()).open_requests == 0
    assert [len(run.requests) for run in runs] == [3 + 2, 4]
