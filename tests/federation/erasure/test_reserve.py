"""What the operator and the silos are told of the reserve before they act."""

import asyncio

from rescind_coordinator.planning import planner
from rescind_silo.admin import inbox
from tests.support.command import rescind
from tests.support.data import table_spec
from tests.support.site import Site

DESTROYED = "the reserve is spent, so no repair can run: THE MODEL WILL BE DESTROYED"


async def test_proposing_and_accepting_say_for_each_job_what_will_become_of_it(tmp_path):
    async def said(*arguments):
        result = await asyncio.to_thread(rescind, *arguments)
        return " ".join(result.stderr.split())

    def proposing(*arguments):
        return said("operator", "propose", "colours", *arguments, "--dir", tmp_path / "coordinator")

    cap = planner.bound_of(table_spec(privacy={"epsilon": 12}))
    async with Site(tmp_path, cap, erasure={"runs": 1, "rounds": 1}).running() as site:
        await site.join("bern", "chur", "genf")
        await site.train()
        assert "takes the last of the reserve" in await proposing("erase", "class:red")
        await site.file_class("red")
        await site.finish()
        await site.train(table_spec(name="second"))

        assert "spends a run of the reserve for persons" in await proposing(
            "restrict", "class:blue"
        )
        operator = await proposing("erase", "class:green", "--yes")
        proposals = (await inbox.fetch(site.silos["bern"].state_dir)).proposals
        (id,) = (id for id, proposal in proposals.items() if proposal.action == "erase")
        silo = await said("silo", "accept", id, "--dir", tmp_path / "silos" / "bern")
    for text in (operator, silo):
        assert f"In the job 'colours', {DESTROYED}." in text
        assert "In the job 'second', it draws on the reserve" in text
    assert silo.index(DESTROYED) < silo.index("Nobody is here to answer")
