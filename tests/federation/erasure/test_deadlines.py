"""A wrong clock, at the coordinator or at a silo."""

from datetime import UTC, datetime

import pytest

from rescind_coordinator.storage.uptime import Uptime
from rescind_silo.client import rpc
from tests.support.clock import DAY
from tests.support.trained import trained


async def test_the_date_alone_never_ends_the_wait_for_silos(tmp_path, clock):
    federation = await trained(tmp_path, 30)
    async with federation.running(absent=["bern", "chur"], absence=0.1, repair=21 * DAY):
        await federation.file_class("red")
        await federation.reach("waiting for silos")
        job = federation.coordinator.runner(federation.job).job

        with clock.wrong_by(22 * DAY):
            assert round(job.seconds_to_deadline / DAY) == 21
        clock.advance(20 * DAY)
        assert round(job.seconds_to_deadline / DAY) == 1


async def test_a_departure_that_came_under_a_wrong_clock_stands(tmp_path, clock):
    federation = await trained(tmp_path, 30)
    async with federation.running():
        with clock.wrong_by(22 * DAY, "rescind_coordinator.replicas"):
            await federation.file_silo("zug")
        await federation.finish()
    async with federation.running():
        assert (
            "zug" not in federation.coordinator.runner(federation.job).job.roster.current().roster
        )


def test_uptime_goes_on_after_a_restart_and_notices_a_jump_of_the_clock(tmp_path, clock):
    (tmp_path / "uptime").write_text("500")
    assert Uptime(tmp_path, at_least=900).seconds == pytest.approx(900, abs=60)
    running = Uptime(tmp_path, at_least=100)
    assert running.clock_is_steady
    with clock.wrong_by(22 * DAY):
        assert (running.seconds, running.clock_is_steady) == (pytest.approx(500, abs=60), False)


async def test_a_silos_wrong_clock_does_not_move_the_deadline(tmp_path, clock):
    federation = await trained(tmp_path, 30)
    async with federation.running():
        chur = federation.silos["chur"]
        for days, still_wrong in ((40, True), (-40, True), (400, False), (-400, False)):
            with clock.wrong_by(days * DAY, "rescind_silo"):
                chur.requests("colours").erase_person(f"after{days + 400}")
            with clock.wrong_by(days * DAY * still_wrong, "rescind_silo"):
                await rpc.announce(chur.state_dir, federation.address)
        await federation.finish()
        audit = await federation.audit()
    left = [(c.deadline - datetime.now(UTC)).days for c in audit.certificates.values()]
    assert [27 <= days <= 31 for days in left] == [True] * 4
    assert audit.disagreeing_clocks == ["chur"]
