"""`rescind simulate`."""

from pathlib import Path
from typing import Annotated

import typer

from rescind.commands.options import PluginOption, by_silo
from rescind.output.terminal import JsonOption, errors_explained, say, say_json
from rescind.simulation import launcher
from rescind.simulation.equipment import Equipment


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
    accept_extract: Annotated[
        list[str] | None,
        typer.Option(metavar="SILO", help="Take in its file, though it was refused. Repeat."),
    ] = None,
    plugin: PluginOption = None,
    device: Annotated[
        str, typer.Option(metavar="NAME", help="auto, cpu, cuda or cuda:0.")
    ] = "auto",
    processes: Annotated[
        int, typer.Option(metavar="N", min=1, max=64, help="Run each silo under torchrun, as N.")
    ] = 1,
    as_json: JsonOption = False,
) -> None:
    """Train and erase with a whole federation on this machine."""
    from rescind.targets import Orders, read_method, read_target
    from rescind_learning.spec.loader import read_job_file, read_pretrained

    with errors_explained(as_json=as_json):
        chosen, (spec, pretrained) = read_method(method), read_pretrained(read_job_file(job), job)
        # A shell leaves a ~ after the = as it is.
        files = {
            n: Path(file).expanduser() for n, file in by_silo(silos, "FILE", "zurich.csv").items()
        }
        orders = Orders(
            erase=[read_target("--erase", text, spec, files) for text in erase or ()],
            restrict=[read_target("--restrict", text, spec, files) for text in restrict or ()],
            lift=[read_target("--lift", text, spec, files) for text in lift or ()],
            method=chosen,
            public_data=public_data,
            train_to=train_to,
            accept_extracts=accept_extract or (),
        )
        launcher.warm_up()
        from rescind.output import summary
        from rescind.simulation.run import run
        from rescind_learning.models.plugins import read_code

        code = read_code(spec.model, plugin)
        equipment = Equipment(code=code, pretrained=pretrained, device=device, processes=processes)
        audit = run(spec, files, folder, orders, equipment)

    if as_json:
        say_json(summary.as_json(audit))
        return
    summary.show(audit)
    model = "withdrawn" if summary.is_withdrawn(audit) else folder / "model"
    say(f"\nModel: {model if spec.trains else 'none, as the job is for statistics only'}")
    say(f"Audit: {folder / 'audit'}")
