"""`rescind audit`."""

import logging
from pathlib import Path
from typing import Annotated

import typer

from rescind.commands.local_options import DeviceOption, SiloFilesOption, files_by_silo
from rescind.commands.options import PluginOption
from rescind.output.terminal import JsonOption, errors_explained, say, say_json
from rescind.simulation.model_options import ModelOptions


def audit(
    job: Annotated[Path, typer.Argument(metavar="JOB.yaml", help="The job file.")],
    silos: SiloFilesOption,
    folder: Annotated[
        Path,
        typer.Option(
            "--dir",
            metavar="DIR",
            help="A folder to work in, which is no silo's, coordinator's or simulation's. Only "
            "the result stays in it.",
        ),
    ],
    canaries: Annotated[
        int,
        typer.Option(
            metavar="N",
            min=50,
            max=5000,
            help="How many made-up persons to plant. More can prove a larger ε, and take longer.",
        ),
    ] = 1000,
    plugin: PluginOption = None,
    device: DeviceOption = "auto",
    as_json: JsonOption = False,
) -> None:
    """Attack a job with planted canaries, to find a lower bound on its ε.

    It runs the job in a throw-away federation on this machine, and touches no real ledger. It
    attacks what a silo releases, and the model before and after the canaries are erased. The exit
    status is 1 if the attack learns more than the job's privacy allows. A low bound proves nothing.
    """
    from rescind_learning.job.pretrained import read_pretrained
    from rescind_learning.spec.loader import read_job_file

    # The parties run in this process. Their warnings are for daemons, and repeat the notes.
    (errors := logging.StreamHandler()).setLevel(logging.ERROR)
    logging.basicConfig(handlers=[errors])
    with errors_explained(as_json=as_json):
        (spec, pretrained), files = read_pretrained(read_job_file(job), job), files_by_silo(silos)
        from rescind.audit.folder import RESULT
        from rescind.audit.run import run
        from rescind.output.audit import show
        from rescind_learning.models.plugins import read_code

        code = read_code(spec.model, plugin)
        options = ModelOptions(code=code, pretrained=pretrained, device=device)
        result = run(spec, files, folder, options, canaries=canaries)

    if as_json:
        say_json(result.as_json())
    else:
        show(result)
        say(f"\nResult: {folder / RESULT}")
    if result.verdict == "violated":
        raise typer.Exit(1)
