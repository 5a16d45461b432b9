"""`rescind simulate`."""

from pathlib import Path
from typing import Annotated

import typer

from rescind.commands.local_options import DeviceOption, SiloFilesOption, files_by_silo
from rescind.commands.options import METHOD_NAMES, PluginOption
from rescind.output.terminal import JsonOption, errors_explained, say, say_json
from rescind.simulation import launcher


def simulate(
    job: Annotated[Path, typer.Argument(metavar="JOB.yaml", help="The job file.")],
    silos: SiloFilesOption,
    folder: Annotated[
        Path,
        typer.Option(
            "--dir",
            metavar="DIR",
            help="The folder for all state and results. Name the same one again to resume.",
        ),
    ],
    erase: Annotated[
        list[str] | None,
        typer.Option(
            metavar="TARGET",
            help="What to erase: person:SILO:ID, class:LABEL or silo:NAME. Repeat it for several.",
        ),
    ] = None,
    method: Annotated[
        str,
        typer.Option(
            metavar="NAME",
            help=f"The unlearning method for --erase: {METHOD_NAMES}.",
        ),
    ] = "auto",
    restrict: Annotated[
        list[str] | None,
        typer.Option(
            metavar="TARGET",
            help="A person or class to take out of use reversibly, written as for --erase. "
            "Repeat it for several.",
        ),
    ] = None,
    lift: Annotated[
        list[str] | None,
        typer.Option(
            metavar="TARGET",
            help="A restriction to undo, written as for --erase. Repeat it for several.",
        ),
    ] = None,
    public_data: Annotated[
        Path | None,
        typer.Option(
            metavar="FILE",
            help="Unlabelled public data, on which the model is distilled after a silo is erased.",
        ),
    ] = None,
    train_to: Annotated[
        int | None,
        typer.Option(
            metavar="ROUNDS",
            min=1,
            max=100_000,
            help="Train the model further, to this many rounds in total.",
        ),
    ] = None,
    refresh: Annotated[
        bool,
        typer.Option(
            "--refresh",
            help="Refresh the model now, after any --erase: train it again on the files as they "
            "are, which makes every erasure exact. A --silo that the job lacks joins it.",
        ),
    ] = False,
    keep_old: Annotated[
        bool,
        typer.Option(
            "--keep-old-if-worse",
            help="If a refreshed model is worse beyond the noise, keep the old one. Its erasures "
            "then do not become exact.",
        ),
    ] = False,
    accept_extract: Annotated[
        list[str] | None,
        typer.Option(
            metavar="SILO",
            help="Use this silo's changed file, though it was refused for missing persons or "
            "ambiguous ids, and confirm that its unknown ids are new persons. Repeat it for "
            "several.",
        ),
    ] = None,
    plugin: PluginOption = None,
    device: DeviceOption = "auto",
    processes: Annotated[
        int,
        typer.Option(
            metavar="N",
            min=1,
            max=64,
            help="The number of processes for each silo. Several run under torchrun.",
        ),
    ] = 1,
    as_json: JsonOption = False,
) -> None:
    """Train and erase with a whole federation on this machine.

    It starts a coordinator and an agent for each silo, approves the job for them, and writes the
    model to DIR/model and the compliance export to DIR/audit. Run it again with the same --dir to
    resume, or to erase from the trained model:

    \b
    --erase person:north:P-1042   the person with that id at the silo north
    --erase class:malignant       one class of the label, at every silo
    --erase silo:west             all that the silo west contributed
    """
    from rescind.api import simulation
    from rescind.output import summary

    launcher.collect_less_garbage()
    with errors_explained(as_json=as_json):
        run = simulation.simulate(
            job,
            files_by_silo(silos),
            folder,
            erase=erase or (),
            method=method,
            restrict=restrict or (),
            lift=lift or (),
            public_data=public_data,
            train_to=train_to,
            refresh=refresh,
            keep_old_if_worse=keep_old,
            accept_extract=accept_extract or (),
            plugin=plugin,
            device=device,
            processes=processes,
        )
    audit = run.audit
    if as_json:
        say_json(summary.as_json(audit))
        return
    summary.show(audit)
    model = "withdrawn" if summary.is_withdrawn(audit) else folder / "model"
    say(f"\nModel: {model if run.spec.trains else 'none, as the job is for statistics only'}")
    say(f"Audit: {folder / 'audit'}")
