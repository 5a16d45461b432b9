"""A clock that is wrong for a moment leaves no certificate that locks anybody out."""

from contextlib import suppress

import pytest
from google.protobuf.json_format import MessageToJson

from rescind_core.errors import RescindError
from rescind_proto import pb
from rescind_silo.client import enrolment, rpc
from tests.support.clock import DAY
from tests.support.site import Site

COORDINATOR, BOTH = "rescind_coordinator", None


async def joined(site):
    await site.join("bern")
    await site.stop_agent("bern")
    return site.silos["bern"].state_dir


async def test_the_server_replaces_a_certificate_that_it_dated_in_the_future(tmp_path, clock):
    async with Site(tmp_path).running() as site:
        state_dir = await joined(site)
        with (
            clock.wrong_by(11 * DAY, COORDINATOR),
            pytest.raises(RescindError, match="cannot be reached"),
        ):
            await rpc.announce(state_dir)
        await rpc.announce(state_dir)


@pytest.mark.parametrize("clocks", [COORDINATOR, BOTH])
async def test_no_renewal_locks_a_silo_out(tmp_path, monkeypatch, clocks, clock):
    async with Site(tmp_path).running() as site:
        state_dir = await joined(site)
        first = state_dir.connection()
        for days in (11, 400, -40):
            async with rpc.calling(first) as stub:
                await stub.Announce(pb.Lines())  # The link is open before the clock jumps.
                with (
                    clock.wrong_by(days * DAY, clocks),
                    monkeypatch.context() as patch,
                    suppress(RescindError),
                ):
                    patch.setattr("rescind_crypto.tls_keys.is_due", lambda *_: True)
                    await enrolment.renew_if_due(state_dir, stub)
            await rpc.announce(state_dir)
        assert (state_dir.connection() == first) == (clocks == COORDINATOR)


@pytest.mark.parametrize("days", [11, -20 * 365])
async def test_the_ca_serves_whatever_the_clock_said_at_the_first_start(tmp_path, days, clock):
    with clock.wrong_by(days * DAY, COORDINATOR):
        site = Site(tmp_path)
    site.parties = Site(tmp_path).parties  # The operator's own certificate is made for each run.
    async with site.running():
        await rpc.announce(await joined(site))


async def test_an_invitation_from_the_future_says_so_and_a_new_one_works(tmp_path, clock):
    async with Site(tmp_path).running() as site:
        await site.operator.look()
        with clock.wrong_by(11 * DAY, COORDINATOR):
            invitation = await site.operator.invite("bern", 1)
        (path := tmp_path / "bern.invitation").write_text(MessageToJson(invitation))
        with pytest.raises(RescindError, match="is not valid before"):
            enrolment.read_invitation(path)
        await rpc.announce(await joined(site))


def test_a_clock_that_was_never_set_is_named(tmp_path, clock):
    with clock.wrong_by(-50 * 365 * DAY), pytest.raises(RescindError, match="clock reads 19"):
        Site(tmp_path)
