"""Running the agent, and checking its health and its connection."""

import asyncio
from pathlib import Path
from typing import Annotated

import typer

from rescind import daemon
from rescind.commands.options import SILO_DIR, MetricsOption, StateOption, address_of
from rescind.commands.silo import setup
from rescind.commands.silo.calling import opened
from rescind.output.terminal import JsonOption, errors_explained, note, say, say_json
from rescind_core.errors import RescindError


def run(
    invitation: Annotated[
        Path | None,
        typer.Option(
            "--join",
            metavar="FILE",
            help="An invitation to join with first, if this silo has not joined yet.",
        ),
    ] = None,
    proxy: setup.ProxyOption = None,
    anchor: setup.AnchorOption = None,
    metrics: MetricsOption = None,
    folder: StateOption = SILO_DIR,
) -> None:
    """Run the silo's agent, which trains on its data.

    The agent connects out to the coordinator, and works only on jobs that this silo has approved.
    It reconnects by itself, runs until Ctrl-C or SIGTERM, and logs JSON lines to standard error.
    """
    daemon.end_quietly_until_started()
    from rescind import metrics as prometheus
    from rescind.api.silo.setup import enrol
    from rescind_silo.agent.daemon import Agent
    from rescind_silo.storage.state_dir import StateDir

    async def main(stop: asyncio.Event) -> None:
        with prometheus.serving(scraped, lambda: prometheus.of_an_agent(agent, state_dir)):
            running, stopping = asyncio.create_task(agent.run()), asyncio.create_task(stop.wait())
            await asyncio.wait([running, stopping], return_when=asyncio.FIRST_COMPLETED)
            if running.done():
                stopping.cancel()
                running.result()
            await agent.drain(daemon.DRAIN_S)
            running.cancel()
            await asyncio.wait([running])

    if invitation and not (folder / "connection.json").exists():
        with errors_explained():
            # On a loop that ends before the agent's begins: gRPC misbehaves with two at once.
            asyncio.run(enrol(invitation, folder, proxy, anchor))
            say(str(opened(folder).enrolment()))
    with errors_explained():
        scraped = address_of("--metrics", metrics) if metrics else None
        state_dir = StateDir.open(folder)
        state_dir.connection()
        agent = Agent(state_dir)
        daemon.run_until_signalled(main)


def health(
    connected: Annotated[
        bool,
        typer.Option(
            "--connected",
            help="Also fail unless the agent is connected and can answer the coordinator.",
        ),
    ] = False,
    folder: StateOption = SILO_DIR,
) -> None:
    """Check that the agent is running.

    The exit status is 0 if it is.
    """
    from rescind_silo.agent.heartbeat import Heartbeat

    with errors_explained():
        if (heartbeat := Heartbeat.read(folder)) is None:
            raise RescindError(f"No agent runs from {folder}.", "Start it with `rescind silo run`.")
        if connected and heartbeat.problem:
            raise RescindError(
                "The agent runs, but cannot answer the coordinator.", heartbeat.problem
            )
    say(f"The agent runs. {heartbeat.problem or 'It is connected.'}")


def doctor(folder: StateOption = SILO_DIR, as_json: JsonOption = False) -> None:
    """Find out why this silo cannot reach its coordinator.

    It checks the network, TLS, this silo's certificate, the versions, the clocks, the ledger and
    the data files, and stops at the first fault.
    """
    with errors_explained(as_json=as_json):
        found = opened(folder).doctor(note if as_json else say)
        if found.fault and not as_json:
            raise found.fault
    if fault := found.fault:
        say_json({"ok": False, "fault": fault.kind, "error": fault.cause, "remedy": fault.remedy})
        raise typer.Exit(1)
    if as_json:
        say_json({"ok": True})
