"""Parties of different versions say so, at both ends."""

import pytest

from rescind_coordinator.rpc.local_access import RUNNING_VERSION, dial_own
from rescind_core.version import VERSION, VersionError
from rescind_silo.client import doctor, rpc
from tests.support.command import rescind
from tests.support.site import Site


def test_the_command_shows_its_version():
    assert rescind("--version").stdout == f"rescind {VERSION}\n"


@pytest.mark.parametrize(("stated", "named"), [("9.9.0", "9.9.0"), ("", "older than 0.3")])
async def test_a_silo_of_another_version_is_told_and_so_is_the_operator(
    tmp_path, monkeypatch, stated, named
):
    async with Site(tmp_path).running() as site:
        await site.join("bern")
        await site.stop_agent("bern")
        state_dir, both = site.silos["bern"].state_dir, f"bern runs Rescind {named}.*runs {VERSION}"
        with monkeypatch.context() as patch:
            patch.setattr("rescind_proto.channel.VERSION", stated)
            with pytest.raises(VersionError, match=both):
                await rpc.announce(state_dir)
            with pytest.raises(doctor.Fault, match=both):
                [line async for line in doctor.examine(state_dir)]
        assert named in (await site.operator.look()).concerns[0].text
        await rpc.announce(state_dir)
        assert not any(named in alert.text for alert in (await site.operator.look()).concerns)


async def test_an_older_coordinator_is_named_by_the_silo_and_by_the_command(tmp_path, monkeypatch):
    async with Site(tmp_path).running() as site:
        await site.join("bern")
        monkeypatch.setattr("rescind_coordinator.rpc.federation_service.VERSION", "")
        with pytest.raises(VersionError, match=r"coordinator runs Rescind older than 0\.3"):
            await rpc.announce(site.silos["bern"].state_dir)
        (tmp_path / "coordinator" / RUNNING_VERSION).unlink()
        with pytest.raises(VersionError, match="running coordinator"):
            dial_own(tmp_path / "coordinator")


async def test_the_last_number_may_differ(tmp_path, monkeypatch):
    monkeypatch.setattr("rescind_proto.channel.VERSION", VERSION.rpartition(".")[0] + ".99")
    async with Site(tmp_path).running() as site:
        await site.join("bern")
        await site.connected()
        assert [silo.state for silo in (await site.operator.look()).silos] == ["connected"]
