"""Options that several commands share, and the checks on their values."""

import os
import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, get_args

import typer

from rescind.output.terminal import note, say
from rescind_core.errors import InputError, RescindError
from rescind_core.kinds.methods import Method
from rescind_core.private_files import make_folder
from rescind_core.version import VERSION

if TYPE_CHECKING:
    from rescind_proto.address import Address

METHOD_NAMES = ", ".join(["auto", *get_args(Method)])
PluginOption = Annotated[
    Path | None,
    typer.Option(
        metavar="FILE.py",
        help="The Python file that defines the model, if the job names a plug-in. Its code will "
        "be run, so name only a file that you trust.",
    ),
]
SignerOption = Annotated[
    str | None,
    typer.Option(
        metavar="FINGERPRINT",
        help="Refuse the model unless the coordinator with this fingerprint signed it.",
    ),
]
OutOption = Annotated[
    Path,
    typer.Option(
        metavar="FOLDER",
        help="Where to write: a new folder, or a new file whose name ends in .zip.",
    ),
]
ExportOption = Annotated[
    Path | None,
    typer.Option(
        metavar="FOLDER",
        help="Where to write: a new folder, or a new file whose name ends in .zip. By default, a "
        "ZIP file that is named for what it covers.",
    ),
]
YesOption = Annotated[bool, typer.Option("--yes", help="Do not ask for confirmation.")]
MetricsOption = Annotated[
    str | None,
    typer.Option(
        metavar="HOST:PORT",
        envvar="RESCIND_METRICS",
        help="Serve Prometheus metrics at this address, with no login.",
    ),
]
StateOption = Annotated[
    Path,
    typer.Option(
        "--dir",
        metavar="DIR",
        envvar="RESCIND_DIR",
        help="The state folder, which holds this party's keys, settings and records.",
    ),
]


def _show_the_version(asked: bool) -> None:
    if asked:
        say(f"rescind {VERSION}")
        raise typer.Exit


VersionOption = Annotated[
    bool,
    typer.Option("--version", callback=_show_the_version, is_eager=True, help="Show the version."),
]
_STATE = Path(os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")) / "rescind"  # noqa: PTH111
COORDINATOR_DIR, SILO_DIR = _STATE / "coordinator", _STATE / "silo"


def group(help: str) -> typer.Typer:
    return typer.Typer(
        help=help,
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )


def address_of(option: str, text: str) -> "Address":
    from rescind_proto.address import Address

    try:
        return Address.parse(text)
    except ValueError as error:
        raise InputError(
            f"{option}: {error}.", f"Give {option} as HOST:PORT, for example 127.0.0.1:7443."
        ) from None


def confirm(question: str, *, yes: bool, option: str = "--yes") -> None:
    """Ask before doing what cannot be undone, and raise unless the answer is yes."""
    if yes:
        return
    if not sys.stdin.isatty():
        raise InputError(
            f"{question} Nobody is here to answer, as the input is not a terminal.",
            f"To confirm it, pass {option}.",
        )
    note(question)
    if not typer.confirm("Go on?", err=True):
        raise RescindError("Nothing was done.", "To go on, run the command again and answer y.")


def by_silo(arguments: list[str], what: str, example: str) -> dict[str, str]:
    """Parse the values of --silo NAME=VALUE. `what` and `example` are for the error message."""
    values = {}
    for argument in arguments:
        name, _, value = argument.partition("=")
        if not name or not value:
            raise InputError(
                f"--silo {argument} is not NAME={what}.", f"Write it as --silo zurich={example}."
            )
        if name in values:
            raise InputError(
                f"Two silos are named {name!r}.", "Give each --silo a name of its own."
            )
        values[name] = value
    return values


def prepare_output(out: Path, inputs: list[Path]) -> None:
    """Create the folder for `out`. Raise if `out` cannot be written, or is one of the inputs."""
    if out.exists() and any(out.samefile(path) for path in inputs if path.exists()):
        raise InputError(f"--out would overwrite the input {out}.", "Give --out another file.")
    try:
        make_folder(out.parent)
        out.open("ab").close()
    except OSError as error:
        raise InputError(
            f"Cannot write {out}: {error.strerror}.",
            "Give --out a file in a folder that you can write to.",
        ) from None


ThresholdsOption = Annotated[
    list[float] | None,
    typer.Option(
        "--threshold",
        metavar="P",
        help="For two classes: also give recall and precision at this threshold. Repeat it for "
        "several. It costs no budget.",
    ),
]
