"""Measuring a job's model, showing what was measured, and acting on a flagged erasure."""

from pathlib import Path
from typing import Annotated

import typer

from rescind.commands.operator.calling import AccessOption, JobArgument, operator_at
from rescind.commands.options import COORDINATOR_DIR, ThresholdsOption
from rescind.output.terminal import JsonOption, errors_explained, say, say_json
from rescind_core.errors import InputError


def evaluate(
    job: JobArgument,
    new_persons: Annotated[
        bool,
        typer.Option(
            "--new-persons",
            help="Measure on all persons who have come since the latest training, and not on the "
            "holdout. Each is used for this once.",
        ),
    ] = False,
    access: AccessOption = COORDINATOR_DIR,
    as_json: JsonOption = False,
) -> None:
    """Measure the model in service again, and show the figures.

    It spends budget that the job has planned for this: `evaluation.repeats`, or with --new-persons
    `evaluation.monitoring`. `rescind operator results` shows earlier figures at no cost.
    """
    from rescind.output import tables
    from rescind.output.results import evaluation_json

    with errors_explained(as_json=as_json):
        operator = operator_at(access)
        measured = operator.evaluate(job, new_persons=new_persons)
        if as_json:
            say_json({"ok": True, "evaluation": evaluation_json(measured)})
            return
        left = operator.job(job).evaluations_left
    say(f"{job} is evaluated." + f" Evaluations left for the holdout: {left}." * (left is not None))
    tables.show(measured.tables())


def results(
    jobs: Annotated[list[str], typer.Argument(metavar="JOB...", help="Names or digests of jobs.")],
    thresholds: ThresholdsOption = None,
    access: AccessOption = COORDINATOR_DIR,
    as_json: JsonOption = False,
) -> None:
    """Show a job's quality and statistics, or compare several jobs.

    For one job it shows every table and plot. For several, it puts their figures side by side,
    and says which differences are within the noise. It costs no budget.
    """
    from rescind.output.results import report

    with errors_explained(as_json=as_json):
        report(operator_at(access).compare(*jobs).jobs, thresholds or (), as_json=as_json)


def probe(
    job: JobArgument,
    file: Annotated[
        Path | None,
        typer.Argument(metavar="[FILE]", help="Rows with the job's input columns, and its label."),
    ] = None,
    name: Annotated[
        str | None, typer.Option(help="The probe's name. By default, that of the file.")
    ] = None,
    label: Annotated[
        str | None,
        typer.Option(
            metavar="CLASS",
            help="The class to look out for in every row, such as a trigger's target. The file "
            "then needs no label.",
        ),
    ] = None,
    remove: Annotated[
        bool, typer.Option("--remove", help="Destroy the probe that --name names.")
    ] = False,
    access: AccessOption = COORDINATOR_DIR,
) -> None:
    """Have a job's models scored on rows of your own, such as a suspected trigger.

    The current model and each later one get a score: the share of the rows that it predicts as
    labelled, or without classes its mean prediction. Certificates carry the scores before and
    after. The coordinator keeps the rows, and no erasure reaches them, so use made-up or public
    ones.
    """
    from rescind.output import tables

    with errors_explained():
        if remove == bool(file) or (remove and not name):
            raise InputError(
                "It needs either a FILE, or --remove with --name.",
                "For example: rescind operator probe JOB trigger.csv --label fraud",
            )
        operator, chosen = operator_at(access), name or (file.stem if file else "")
        if file:
            found = operator.probe(job, file, name=chosen, label=label)
        else:
            found = operator.remove_probe(job, chosen)
    say(f"The probe {chosen!r} of {job} is {'removed' if remove else 'stored'}.")
    tables.show([found.probe_table()] * bool(found.probes))


def retrain(job: JobArgument, access: AccessOption = COORDINATOR_DIR) -> None:
    """Train a job without privacy again from the start, which makes every erasure exact.

    It mends a flagged erasure. A job with refreshes uses `rescind operator refresh` instead.
    """
    with errors_explained():
        operator_at(access).retrain(job)
    say(f"{job} is trained again. `rescind operator status {job}` shows its new certificates.")
