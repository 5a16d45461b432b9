"""Measuring a job's model, showing what was measured, and acting on a flagged erasure."""

from pathlib import Path
from typing import Annotated

import typer

from rescind.commands.operator.calling import (
    JobArgument,
    call,
    fetch_status,
    find_job,
    wait_for,
)
from rescind.commands.options import COORDINATOR_DIR, StateOption, ThresholdsOption
from rescind.output.terminal import JsonOption, errors_explained, note, say, say_json
from rescind_core.errors import InputError, RescindError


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
    folder: StateOption = COORDINATOR_DIR,
    as_json: JsonOption = False,
) -> None:
    """Measure the model in service again, and show the figures.

    It spends budget that the job has planned for this: `evaluation.repeats`, or with --new-persons
    `evaluation.monitoring`. `rescind operator results` shows earlier figures at no cost.
    """
    from rescind.output import tables
    from rescind.output.results import evaluation_json
    from rescind_ledger.figures import evaluation

    with errors_explained(as_json=as_json):
        call(folder, lambda operator: operator.evaluate(job, new_persons=new_persons))
        found = wait_for(folder, job)
        if found.evaluating or found.not_evaluated or not (latest := found.results.latest):
            raise RescindError(
                f"{job} was not evaluated. {found.not_evaluated or found.why or ''}".strip(),
                "Ask again once that has changed.",
            )
    if as_json:
        say_json({"ok": True, "evaluation": evaluation_json(latest)})
    else:
        left = found.evaluations_left
        say(
            f"{job} is evaluated."
            + f" Evaluations left for the holdout: {left}." * (left is not None)
        )
        tables.show([*evaluation.summary(latest), *evaluation.details(latest)])


def results(
    jobs: Annotated[list[str], typer.Argument(metavar="JOB...", help="Names or digests of jobs.")],
    thresholds: ThresholdsOption = None,
    folder: StateOption = COORDINATOR_DIR,
    as_json: JsonOption = False,
) -> None:
    """Show a job's quality and statistics, or compare several jobs.

    For one job it shows every table and plot. For several, it puts their figures side by side,
    and says which differences are within the noise. It costs no budget.
    """
    from rescind.output.results import report

    with errors_explained(as_json=as_json):
        status = fetch_status(folder)
        report([find_job(status, job).results for job in jobs], thresholds or (), as_json=as_json)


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
    folder: StateOption = COORDINATOR_DIR,
) -> None:
    """Have a job's models scored on rows of your own, such as a suspected trigger.

    The current model and each later one get a score: the share of the rows that it predicts as
    labelled, or without classes its mean prediction. Certificates carry the scores before and
    after. The coordinator keeps the rows, and no erasure reaches them, so use made-up or public
    ones.
    """
    from rescind.output import tables
    from rescind_learning.bundle.probes import Probe

    with errors_explained():
        if remove == bool(file) or (remove and not name):
            raise InputError(
                "It needs either a FILE, or --remove with --name.",
                "For example: rescind operator probe JOB trigger.csv --label fraud",
            )
        found, rows = find_job(fetch_status(folder), job), b""
        chosen = name or (file.stem if file else "")
        if file:
            data = call(folder, lambda operator: operator.job(found.digest)).spec.data
            read, notes = Probe.read(data, file, label)
            rows = read.serialise()
            for text in notes:
                note(f"Note: {text}")
        call(folder, lambda operator: operator.supply_probe(found.digest, chosen, rows))
        if found.state == "in service":
            found = wait_for(folder, job)
    say(f"The probe {chosen!r} of {job} is {'removed' if remove else 'stored'}.")
    tables.show([found.results.probe_table()] * bool(found.results.probes))


def retrain(job: JobArgument, folder: StateOption = COORDINATOR_DIR) -> None:
    """Train a job without privacy again from the start, which makes every erasure exact.

    It mends a flagged erasure. A job with refreshes uses `rescind operator refresh` instead.
    """
    with errors_explained():
        before = find_job(fetch_status(folder), job)
        call(folder, lambda operator: operator.retrain(job))
        after = wait_for(folder, job)
        if after.versions == before.versions:
            raise RescindError(
                f"{job} keeps its model, as training it again stopped short or changed nothing.",
                "`rescind operator status` shows which silos are connected. Ask again later.",
            )
    say(f"{job} is trained again. `rescind operator status {job}` shows its new certificates.")
