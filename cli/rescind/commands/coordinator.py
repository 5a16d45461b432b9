"""`rescind coordinator`: running the daemon, checking it, and backing it up and restoring it."""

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

app = group("Run, back up and restore the coordinator.")
log = logging.getLogger(__name__)


def _setting(name: str, metavar: str, help: str) -> typer.models.OptionInfo:
    variable = "RESCIND_" + name.upper().replace("-", "_")
    option: typer.models.OptionInfo = typer.Option(
        f"--{name}", metavar=metavar, envvar=variable, help=help
    )
    return option


Database = Annotated[
    str | None,
    _setting(
        "database",
        "URL",
        "A PostgreSQL database to use in place of SQLite, as postgresql://USER@HOST/NAME. Give "
        "it on every run.",
    ),
]


@app.command()
def run(
    folder: StateOption = COORDINATOR_DIR,
    address: Annotated[
        str,
        _setting(
            "address",
            "HOST:PORT",
            "The address at which silos reach the coordinator. It goes into invitations and the "
            "TLS certificate.",
        ),
    ] = "127.0.0.1:7443",
    listen: Annotated[
        str | None,
        _setting(
            "listen",
            "HOST:PORT",
            "The address to listen on. By default, the port of --address on every interface, or "
            "on loopback alone if --address is loopback.",
        ),
    ] = None,
    database: Database = None,
    ca: Annotated[
        Path | None,
        _setting(
            "ca",
            "FILE",
            "The PEM certificate of your own issuing CA, in place of one that Rescind creates. "
            "Only the first run uses it.",
        ),
    ] = None,
    ca_key: Annotated[
        Path | None, _setting("ca-key", "FILE", "The private key for --ca, in PEM.")
    ] = None,
    console: Annotated[
        str,
        _setting(
            "console",
            "HOST:PORT",
            "The address that the web console listens on, or `off` for no console.",
        ),
    ] = "127.0.0.1:8443",
    console_url: Annotated[
        str | None,
        _setting(
            "console-url",
            "URL",
            "The console's https:// address as browsers open it, if that differs from --console.",
        ),
    ] = None,
    certificate: Annotated[
        Path | None,
        _setting(
            "console-certificate",
            "FILE",
            "The console's TLS certificate, in PEM. It is required unless the console listens on "
            "loopback.",
        ),
    ] = None,
    key: Annotated[
        Path | None,
        _setting("console-key", "FILE", "The private key for --console-certificate, in PEM."),
    ] = None,
    issuer: Annotated[
        str | None,
        _setting(
            "oidc-issuer", "URL", "The OpenID Connect provider, for single sign-on to the console."
        ),
    ] = None,
    client_id: Annotated[
        str | None, _setting("oidc-client-id", "ID", "The console's client id at that provider.")
    ] = None,
    secret_file: Annotated[
        Path | None,
        _setting("oidc-secret-file", "FILE", "A file that holds the console's client secret."),
    ] = None,
    metrics: MetricsOption = None,
    absence: Annotated[
        int,
        _setting(
            "wait-for-absent",
            "SECONDS",
            "How long to wait for a disconnected silo before a round goes on without it.",
        ),
    ] = 30,
    answer: Annotated[
        int,
        _setting(
            "wait-for-answer",
            "SECONDS",
            "How long a connected silo may take over one step of a round, its training included.",
        ),
    ] = 3600,
) -> None:
    """Run the coordinator and its web console.

    It runs until Ctrl-C or SIGTERM, and logs JSON lines to standard error. The first run creates
    the state folder and the keys. Use the `rescind operator` commands while it runs.
    """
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
                f"Silos cannot connect to {public}.",
                "Give --address the name and port at which silos reach this machine.",
            )
        if absence < 0 or answer < 1:
            raise InputError(
                "--wait-for-absent or --wait-for-answer is too short.",
                "Give --wait-for-absent at least 0 seconds, and --wait-for-answer at least 1.",
            )
        scraped = address_of("--metrics", metrics) if metrics else None
        _require_together({"--ca": ca, "--ca-key": ca_key})
        authority = OwnAuthority(_read(ca), _read(ca_key)) if ca and ca_key else None
        pages = _console(console, console_url, certificate, key, issuer, client_id, secret_file)
        daemon.run_until_signalled(main)


@app.command()
def health(folder: StateOption = COORDINATOR_DIR) -> None:
    """Check that the coordinator is running.

    It calls the coordinator's gRPC health service. The exit status is 0 if that answers.
    """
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
                    f"The coordinator does not serve: {error.details()}",
                    "Read the log of `rescind coordinator run`, or start it if it has stopped.",
                ) from None

    with errors_explained():
        asyncio.run(check())
    say("The coordinator serves.")


@app.command()
def backup(
    out: Annotated[Path, typer.Argument(metavar="FILE.zip", help="The new file to write.")],
    folder: StateOption = COORDINATOR_DIR,
    database: Database = None,
) -> None:
    """Write the coordinator's whole state to one file.

    It works whether the coordinator is running or stopped. The file holds private keys and the
    models, and a later erasure does not change it. So back up after each erasure, and delete the
    older backups.
    """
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
    say(f"Wrote {out}. It holds private keys and the models, and later erasures do not change it.")


@app.command()
def restore(
    file: Annotated[
        Path, typer.Argument(metavar="FILE.zip", help="A file from `rescind coordinator backup`.")
    ],
    folder: StateOption = COORDINATOR_DIR,
    database: Database = None,
) -> None:
    """Create a new state folder from a backup.

    With --database, the PostgreSQL database must be empty. A job's model can be downloaded again
    only after its silos have connected, because their ledgers show any erasure that the backup
    lacks.
    """
    from rescind_coordinator.rpc.local_access import shell_user
    from rescind_coordinator.storage.backup import restore as put_back

    with errors_explained():
        backups.require_no_state(folder)
        put_back(backups.read_backup(file, "coordinator"), folder, database, by=shell_user())
    say(f"Restored {folder}. A job's model can be downloaded once that job's silos have connected.")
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
    missing = [name for name, value in options.items() if not value]
    if missing and any(options.values()):
        raise InputError(
            f"{', '.join(options)} go together, and only some of them are set.",
            f"Add {' and '.join(missing)}, or set none of these options.",
        )


def _read(path: Path) -> bytes:
    from rescind_core.file_errors import explained

    with explained(path):
        return path.read_bytes()
