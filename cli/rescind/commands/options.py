"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

import typer

from rescind_crypto.errors import InputError

PluginOption = Annotated[
    Path | None, typer.Option(metavar="FILE.py", help="The model's plug-in. Naming it runs it.")
]
SignerOption = Annotated[
    str | None,
    typer.Option(metavar="FINGERPRINT", help="Refuse a model that this coordinator did not sign."),
]


def by_silo(arguments: list[str], what: str, example: str) -> dict[str, str]:
    values = {}
    for argument in arguments:
        name, _, value = argument.partition("=")
        if not name or not value:
            raise InputError(
                f"--silo {argument} is not NAME={what}.", f"Write it as --silo zurich={example}."
            )
        if name in values:
            raise InputError(f"Two silos are named {name!r}.", "Give each a name of its own.")
        values[name] = value
    return values


def prepare_output(out: Path, inputs: list[Path]) -> None:
    """Make its folder, and make sure that it can be written and is none of the inputs."""
    if out.exists() and any(out.samefile(path) for path in inputs if path.exists()):
        raise InputError(f"--out would overwrite the input {out}.", "Name another file.")
    try:
        out.parent.mkdir(parents=True, exist_ok=True)
        out.open("ab").close()
    except OSError as error:
        raise InputError(
            f"Cannot write {out}: {error.strerror}.", "Give --out a file in a folder of yours."
        ) from None
