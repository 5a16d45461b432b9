"""`rescind simulate`."""

from pathlib import Path
from typing import Annotated

import typer

from rescind.simulation import launcher
from rescind.terminal import JsonOption, errors_explained, say, say_json
from rescind_crypto.errors import InputError


def simulate(
    job: Annotated[Path, typer.Argument(metavar="JOB.yaml")],
    silos: Annotated[
        list[str], typer.Option("--silo", metavar="NAME=FILE", help="A silo and its data. Repeat.")
    ],
    folder: Annotated[
        Path, typer.Option("--dir", metavar="DIR", help="Holds all state. Name it again to resume.")
    ],
    erase: Annotated[
        list[str] | None,
        typer.Option(metavar="TARGET", help="person:SILO:ID, class:LABEL or silo:NAME. Repeat."),
    ] = None,
    method: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help="auto, fused, fedquit, subtract, sisa, retrain, newton, scrub or bad-teacher.",
        ),
    ] = "auto",
    restrict: Annotated[
        list[str] | None,
        typer.Option(metavar="TARGET", help="As --erase, but so that it can be lifted. Repeat."),
    ] = None,
    lift: Annotated[
        list[str] | None, typer.Option(metavar="TARGET", help="Undo a restriction. Repeat.")
    ] = None,
    public_data: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Unlabelled data, to distil on after erasing a silo."),
    ] = None,
    train_to: Annotated[
        int | None,
        typer.Option(metavar="ROUNDS", min=1, max=100_000, help="Train on to so many."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Train and erase with a whole federation on this machine."""
    from rescind.simulation.targets import Orders, read_method, read_target
    from rescind_learning.job_file import read_job_file

    with errors_explained(as_json=as_json):
        chosen, spec, files = read_method(method), read_job_file(job), _files_by_silo(silos)
        orders = Orders(
            erase=[read_target("--erase", text, spec, files) for text in erase or ()],
            restrict=[read_target("--restrict", text, spec, files) for text in restrict or ()],
            lift=[read_target("--lift", text, spec, files) for text in lift or ()],
            method=chosen,
            public_data=public_data,
            train_to=train_to,
        )
        launcher.warm_up()
        from rescind import summary
        from rescind.simulation.run import run

        audit = run(spec, files, folder, orders)

    if as_json:
        say_json(summary.as_json(audit))
        return
    summary.show(audit)
    model = "withdrawn" if summary.is_withdrawn(audit) else folder / "model"
    say(f"\nModel: {model}\nAudit: {folder / 'audit'}")


def _files_by_silo(arguments: list[str]) -> dict[str, Path]:
    files = {}
    for argument in arguments:
        name, _, file = argument.partition("=")
        if not name or not file:
            raise InputError(
                f"--silo {argument} is not NAME=FILE.", "Write it as --silo zurich=zurich.csv."
            )
        if name in files:
            raise InputError(f"Two silos are named {name!r}.", "Give each a name of its own.")
        files[name] = Path(file).expanduser()  # A shell leaves a ~ after the = as it is.
    return files
