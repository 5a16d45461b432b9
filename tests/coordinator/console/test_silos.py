import pytest
from google.protobuf.json_format import Parse

from rescind_core.errors import RescindError
from rescind_proto import pb
from rescind_silo.client import enrolment
from tests.support.clock import HOUR
from tests.support.console import empty_console, hidden_fields


async def test_a_revoked_silo_was_last_seen_when_it_was_cut_off(clock, tmp_path):
    async with empty_console(tmp_path) as (site, _):
        await site.join("bern")
        await site.connected()
        clock.advance(HOUR)
        await site.operator.revoke("bern")
        (bern,) = (await site.operator.look()).silos
        assert bern.last_seen.timestamp() > clock.time() - HOUR / 2


async def test_the_invitation_of_an_enrolled_silo_is_shown_and_can_be_revoked_alone(tmp_path):
    async with empty_console(tmp_path) as (site, browser):
        await site.join("bern", "chur")
        await site.connected()
        await site.operator.revoke("bern")
        boss = await browser("administrator")
        assert "Invitation until" not in await boss.read("/silos")
        for name in ("bern", "chur"):
            invitation = await site.operator.invite(name, 1)
            assert f"Revoke the invitation of {name}" in await boss.read("/silos")
            await boss.send_form("/silos/invitation/revoke", silo=name, confirmed="yes")
            with pytest.raises(RescindError, match="was used, replaced or revoked"):
                await enrolment.join(tmp_path / "again", invitation, None, tmp_path / "anchor")
        silos = (await site.operator.look()).silos
        assert [(s.state, s.invited_until) for s in silos] == [
            ("revoked", None),
            ("connected", None),
        ]
        again = await boss.send_form("/silos/invitation/revoke", silo="chur", confirmed="yes")
        assert "no open invitation" in again.text


async def test_each_download_that_would_void_an_invitation_asks_first(tmp_path):
    async def join(download):
        invitation = Parse(download.text, pb.Invitation())
        return await enrolment.join(tmp_path / invitation.silo, invitation, None, tmp_path / "a")

    async with empty_console(tmp_path) as (_, browser):
        boss = await browser("administrator")
        first, question = [
            await boss.send_form("/silos/invite", silo="bern", hours=1) for _ in range(2)
        ]
        assert "Replace the invitation of bern?" in question.text
        assert (await join(first)).name == "bern"

        _, question = [await boss.send_form("/silos/invite", silo="zug", hours=1) for _ in range(2)]
        second, twice = [
            await boss.send_form("/silos/invite", **hidden_fields(question.text)) for _ in range(2)
        ]
        assert "Replace the invitation of zug?" in twice.text  # Its page was still open.
        assert (await join(second)).name == "zug"
