"""How long a silo keeps what its membership tests found."""

import asyncio

from rescind_silo.storage import membership_findings
from tests.support.data import person_id
from tests.support.trained import trained


def findings(folder, silo):
    return list(folder.glob(f"silos/{silo}/jobs/*/membership/*"))


async def until_shredded(folder, silo):
    async with asyncio.timeout(60):
        while findings(folder, silo):  # noqa: ASYNC110
            await asyncio.sleep(0.02)


async def test_findings_go_with_the_job_and_expire_without_a_coordinator(tmp_path, clock):
    async with (await trained(tmp_path)).running(absence=0.3) as federation:
        for silo in ("bern", "chur"):
            await federation.file_person(silo, person_id(silo, 7))
            state_dir = federation.silos[silo].state_dir
            with state_dir.journal.open() as ledger:
                (request,) = ledger.requests
            membership_findings.write(state_dir, federation.job, request, b"{}")
        await federation.finish()
        await federation.stop_agent("chur")
        await federation.operator.steer(federation.job, "retire")
        await until_shredded(tmp_path, "bern")
    assert findings(tmp_path, "chur")
    clock.advance(61 * 86_400)
    federation.start_agent("chur")
    await until_shredded(tmp_path, "chur")
    await federation.stop_agent("chur")
