"""`rescind demo --console`: the federation keeps running, with simulated administrators."""

import asyncio
import secrets
import signal
from collections.abc import Callable, Collection
from contextlib import closing
from pathlib import Path
from typing import NamedTuple

from rescind.output.terminal import note
from rescind.simulation import outputs
from rescind.simulation.processes import Processes
from rescind_coordinator.rpc.client import Operator
from rescind_coordinator.rpc.local_access import dial_own
from rescind_core.errors import InputError
from rescind_core.locks import locked
from rescind_proto import pb
from rescind_silo.admin import amendments, inbox
from rescind_silo.admin.actions import Administrator
from rescind_silo.client import rpc
from rescind_silo.storage.state_dir import StateDir

CAP = 10
"""The ε to which each dataset's budget is raised, so that there is room for more jobs."""


class Login(NamedTuple):
    url: str
    name: str
    password: str


def keep_running(folder: Path, silos: Collection[str], ready: Callable[[Login], None]) -> None:
    """Run the daemons and the console until Ctrl-C or SIGTERM. `ready` is given the login."""
    with locked(folder, wait=False), closing(Processes()) as processes:
        outputs.destroy_model(folder)  # An erasure from the console would not reach this copy.
        administrators = [Administrator(StateDir(folder / "silos" / silo)) for silo in silos]
        for administrator in administrators:
            _raise_the_budgets(administrator)
        address, url = processes.start_coordinator_with_console(folder / "coordinator")
        processes.start_agents([one.state_dir.folder for one in administrators], address)

        async def play() -> None:
            stop = asyncio.Event()
            for number in (signal.SIGINT, signal.SIGTERM):
                asyncio.get_running_loop().add_signal_handler(number, stop.set)
            login = Login(url, "demo", secrets.token_urlsafe(12))
            async with dial_own(folder / "coordinator") as channel:
                user = pb.User(name=login.name, role="administrator", password=login.password)
                await Operator(channel).set_user(user)
            ready(login)
            refused: dict[Administrator, set[str]] = {one: set() for one in administrators}
            while not stop.is_set():
                for administrator in administrators:
                    await _answer(administrator, address, refused[administrator])
                    await asyncio.sleep(0.3)

        asyncio.run(processes.watch_over(play()))


def _raise_the_budgets(administrator: Administrator) -> None:
    with administrator.state_dir.journal.open() as ledger:
        caps = {dataset: one.cap for dataset, one in ledger.datasets.items() if one.cap}
    for dataset, registration in administrator.state_dir.settings().datasets.items():
        administrator.register(
            dataset, registration, cap=caps[dataset].model_copy(update={"epsilon": float(CAP)})
        )


async def _answer(administrator: Administrator, address: str, refused: set[str]) -> None:
    """Approve and sign whatever the silo's own checks let through."""
    state_dir = administrator.state_dir
    try:
        waiting = await inbox.fetch(state_dir, address)
        for digest in waiting.jobs:
            try:
                administrator.approve(
                    await inbox.document(state_dir, digest, address), digest=digest
                )
            except InputError as error:
                note(f"{state_dir.name} refuses the job: {error.cause}")
                administrator.leave(digest, "refused")
        for amendment in waiting.amendments.values():
            if amendment.digest in refused:
                continue
            offer = await inbox.offer(state_dir, amendment.job_digest, address)
            try:
                amendments.approve(administrator, amendment, offer, digest=amendment.digest)
            except InputError as error:
                note(f"{state_dir.name} does not approve the amendment: {error.cause}")
                refused.add(amendment.digest)
        for id in waiting.proposals.keys() - refused:
            try:
                inbox.accept(state_dir, waiting.proposals[id])
            except InputError as error:
                note(f"{state_dir.name} does not sign the proposal: {error.cause}")
                refused.add(id)
        await rpc.announce(state_dir, address)
    except rpc.CallError as error:
        if not error.denied:  # The user may have revoked it.
            raise
