"""The top of the `rescind` command, which the full install and the verifier alone share."""

import io
import os
import sys

import typer

from rescind.commands.options import VersionOption, group


def root_command(help: str) -> typer.Typer:
    """Return a `rescind` command that has `--version`, and no subcommands yet."""
    app = group(help)
    app.callback()(_prepare_the_output)
    return app


def _prepare_the_output(version: VersionOption = False) -> None:
    os.environ.setdefault("GRPC_VERBOSITY", "NONE")  # gRPC's own lines would break the JSON logs.
    # Escape a character that the terminal cannot show, such as ε, rather than lose the result.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
