"""`rescind coordinator`: the daemon, and its state."""

import asyncio
import logging
import threading
from contextlib import AsyncExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from rescind import backups, daemon
from rescind.commands.options import (
    COORDINATOR_DIR,
    MetricsOption,
    StateOption,
    address_of,
    group,
    require_new,
)
from rescind.output.terminal import errors_explained, say
from rescind_core.errors import InputError, RescindError

if TYPE_CHECKING:
    from rescind_coordinator.console.settings import ConsoleSettings

app = group("Run the coordinator, and look after its state.")
log = logging.getLogger(__name__)


def _setting(name: str, metavar: str, help: str) -> typer.models.OptionInfo:
    variable = "RESCIND_" + name.upper().replace("-", "_")
    option: typer.models.OptionInfo = typer.Option(
        f"--{name}", metavar=metavar, envvar=variable, help=help
    )
    return option


Database = Annotated[str | None, _setting("database", "URL", "PostgreSQL, in place of SQLite.")]


@app.command()
def run(
    folder: StateOption = COORDINATOR_DIR,
    address: Annotated[
        str, _setting("address", "HOST:PORT", "What silos dial.")
    ] = "127.0.0.1:7443",
    listen: Annotated[
        str | None, _setting("listen", "HOST:PORT", "By default that port, on every interface.")
    ] = None,
    database: Database = None,
    ca: Annotated[Path | None, _setting("ca", "FILE", "Your own issuing CA, in PEM.")] = None,
    ca_key: Annotated[Path | None, _setting("ca-key", "FILE", "Its key.")] = None,
    console: Annotated[str, _setting("console", "HOST:PORT", "Or: off.")] = "127.0.0.1:8443",
    console_url: Annotated[
        str | None, _setting("console-url", "URL", "What browsers open.")
    ] = None,
    certificate: Annotated[Path | None, _setting("console-certificate", "FILE", "In PEM.")] = None,
    key: Annotated[Path | None, _setting("console-key", "FILE", "Its key.")] = None,
    issuer: Annotated[str | None, _setting("oidc-issuer", "URL", "For single sign-on.")] = None,
    client_id: Annotated[str | None, _setting("oidc-client-id", "ID", "The console's.")] = None,
    secret_file: Annotated[Path | None, _setting("oidc-secret-file", "FILE", "Its secret.")] = None,
    metrics: MetricsOption = None,
    absence: Annotated[
        int, _setting("wait-for-absent", "SECONDS", "Before a sum goes on without a silo.")
    ] = 30,
    answer: Annotated[
        int, _setting("wait-for-answer", "SECONDS", "For one step of a silo, training included.")
    ] = 3600,
) -> None:
    """Run the coordinator and its console. The first run makes its keys."""
    daemon.end_quietly_until_started()
    from rescind import metrics as prometheus
    from rescind_coordinator.auth.ca import OwnAuthority
    from rescind_coordinator.connections.pool import Timeouts
    from rescind_coordinator.console.app import serving_console
    from rescind_coordinator.rpc.server import serving
    from rescind_coordinator.storage.engine import SupersededError
    from rescind_coordinator.storage.state_dir import StateDir

    async def main(stop: asyncio.Event) -> None:
        async with AsyncExitStack() as stack:
            state_dir = stack.enter_context(StateDir.open_or_create(folder, database, authority))
            loop, superseded = asyncio.get_running_loop(), threading.Event()

            def give_way() -> None:
                superseded.set()
                loop.call_soon_threadsafe(stop.set)

            state_dir.store.fence.on_superseded = give_way
            timeouts = Timeouts(absence=absence, answer=answer)
            coordinator = await stack.enter_async_context(
                serving(state_dir, timeouts, bind, public)
            )
            stack.enter_context(
                prometheus.serving(scraped, lambda: prometheus.of_the_coordinator(coordinator))
            )
            if pages:
                url = await stack.enter_async_context(serving_console(coordinator, pages))
                log.info("the console is at %s", url)
            log.info(
                "listening on %s, as %s", coordinator.address, state_dir.identity.public.fingerprint
            )
            await stop.wait()
            if superseded.is_set():
                raise SupersededError
            await coordinator.drain(daemon.DRAIN_S)

    with errors_explained():
        public = address_of("--address", address)
        everywhere = public if public.is_loopback else public._replace(host="0.0.0.0")  # noqa: S104
        bind = address_of("--listen", listen) if listen else everywhere
        if public.is_wildcard or not public.port:
            raise InputError(
                f"Silos cannot dial {public}.", "Give --address this machine's name and port."
            )
        if absence < 0 or answer < 1:
            raise InputError("A wait cannot be that short.", "Give it in seconds, from 1.")
        scraped = address_of("--metrics", metrics) if metrics else None
        _require_together({"--ca": ca, "--ca-key": ca_key})
        authority = OwnAuthority(_read(ca), _read(ca_key)) if ca and ca_key else None
        pages = _console(console, console_url, certificate, key, issuer, client_id, secret_file)
        daemon.run_until_signalled(main)


@app.command()
def health(folder: StateOption = COORDINATOR_DIR) -> None:
    """Ask the running coordinator's gRPC health service. The status is 0 if it serves."""
    import grpc
    from grpc_health.v1 import health_pb2, health_pb2_grpc

    from rescind_coordinator.rpc.local_access import dial_own

    async def check() -> None:
        async with dial_own(folder) as channel:
            try:
                stub: Any = health_pb2_grpc.HealthStub(channel)
                await stub.Check(health_pb2.HealthCheckRequest(), timeout=20)
            except grpc.aio.AioRpcError as error:
                raise RescindError(
                    f"The coordinator does not serve: {error.details()}", "Look at its log."
                ) from None

    with errors_explained():
        asyncio.run(check())
    say("The coordinator serves.")


@app.command()
def backup(
    out: Annotated[Path, typer.Argument(metavar="FILE.zip")],
    folder: StateOption = COORDINATOR_DIR,
    database: Database = None,
) -> None:
    """Write all state to one file, while the coordinator runs or is stopped."""
    from rescind.commands.operator.calling import call
    from rescind_coordinator.rpc.local_access import require_coordinator, shell_user
    from rescind_coordinator.storage.backup import snapshot
    from rescind_coordinator.storage.state_dir import StateDir
    from rescind_core.locks import InUseError

    with errors_explained():
        require_coordinator(folder)
        require_new(out)
        try:
            with StateDir.open_or_create(folder, database) as state_dir:
                files = snapshot(state_dir, by=shell_user())()
        except InUseError:
            files = call(folder, lambda operator: operator.back_up())
        backups.write_backup(out, "coordinator", files)
    say(f"Wrote {out}. It holds private keys and the models, and no erasure reaches it.")


@app.command()
def restore(
    file: Annotated[Path, typer.Argument(metavar="FILE.zip")],
    folder: StateOption = COORDINATOR_DIR,
    database: Database = None,
) -> None:
    """Make a new state folder from a backup, with SQLite or an empty PostgreSQL database."""
    from rescind_coordinator.rpc.local_access import shell_user
    from rescind_coordinator.storage.backup import restore as put_back

    with errors_explained():
        backups.require_no_state(folder)
        put_back(backups.read_backup(file, "coordinator"), folder, database, by=shell_user())
    say(f"Restored {folder}. It hands out no model until that job's silos have connected.")
    say("Repeat any revocation and any change to users that came after the backup.")


def _console(
    bind: str,
    url: str | None,
    certificate: Path | None,
    key: Path | None,
    issuer: str | None,
    client_id: str | None,
    secret_file: Path | None,
) -> "ConsoleSettings | None":
    from rescind_coordinator.console.settings import ConsoleSettings, Provider

    _require_together({"--console-certificate": certificate, "--console-key": key})
    _require_together(
        {"--oidc-issuer": issuer, "--oidc-client-id": client_id, "--oidc-secret-file": secret_file}
    )
    provider = None
    if issuer and client_id and secret_file:
        secret = _read(secret_file).decode("utf-8-sig", "replace").strip()
        provider = Provider(issuer=issuer, client_id=client_id, client_secret=secret)
    if bind == "off":
        return None
    tls = (certificate, key) if certificate and key else None
    return ConsoleSettings(bind=address_of("--console", bind), url=url, tls=tls, provider=provider)


def _require_together(options: dict[str, object]) -> None:
    if any(options.values()) and not all(options.values()):
        raise InputError(f"{', '.join(options)} go together.", "Give all of them, or none.")


def _read(path: Path) -> bytes:
    from rescind_core.file_errors import explained

    with explained(path):
        return path.read_bytes()
