"""Submitting jobs, and following, pausing, resuming, cancelling, retiring and extending them."""

from pathlib import Path
from typing import Annotated

import typer

from rescind.commands.operator.calling import AccessOption, JobArgument, operator_at
from rescind.commands.options import COORDINATOR_DIR, PluginOption, YesOption, confirm
from rescind.output.terminal import JsonOption, errors_explained, note, say, say_json


def submit(
    job: Annotated[Path, typer.Argument(metavar="JOB.yaml", help="The job file.")],
    silos: Annotated[
        list[str] | None,
        typer.Option(
            "--silo",
            metavar="NAME",
            help="A silo that takes part. Repeat it for each. By default, all that have joined, "
            "but for those that are revoked or were erased from a job on this dataset.",
        ),
    ] = None,
    dataset: Annotated[
        str | None,
        typer.Option(
            metavar="NAME",
            help="The name under which the silos have registered the data. By default, the job's "
            "name, or the dataset of the job that it replaces.",
        ),
    ] = None,
    replaces: Annotated[
        str | None,
        typer.Option(
            metavar="JOB",
            help="The job that this one succeeds. It is retired once this one is in service.",
        ),
    ] = None,
    plugin: PluginOption = None,
    access: AccessOption = COORDINATOR_DIR,
    as_json: JsonOption = False,
) -> None:
    """Submit a job for the silos to approve.

    It prints the job's digest. Training starts once every silo has run `rescind silo approve`. To
    see the job's noise and privacy cost beforehand, run `rescind plan`.
    """
    with errors_explained(as_json=as_json):
        made = operator_at(access).submit(
            job, silos=silos or (), dataset=dataset, replaces=replaces, plugin=plugin
        )
    for text in made.obstacles:
        note(f"Note: {text}")
    if as_json:
        found = {"digest": made.digest, "silos": made.silos, "new": made.is_new}
        say_json({"ok": True, **found, "obstacles": made.obstacles})
        return
    say(made.notice)
    say(f"Digest: {made.digest}")


def install_plugin(
    file: Annotated[Path, typer.Argument(metavar="FILE.py", help="The plug-in's file.")],
    access: AccessOption = COORDINATOR_DIR,
) -> None:
    """Install a plug-in, so that operators can submit jobs that name it.

    The coordinator runs its code beside its keys, so read it first. It needs an administrator.
    """
    with errors_explained():
        digest = operator_at(access).install_plugin(file)
    say(f"{file} is installed. A job names it by model.plugin.sha256: {digest}")


def follow(job: JobArgument, access: AccessOption = COORDINATOR_DIR) -> None:
    """Show a job's progress until it has nothing left to do.

    If the job stalls, it says why.
    """

    with errors_explained():
        found = operator_at(access).follow(job)
    say(
        f"{job} awaits your choice."
        if found.state == "awaiting choice"
        else f"{job} has nothing left to do."
    )
    last = None
    if (refresh := found.refresh) and refresh.stopped_at:
        when = f"{refresh.stopped_at:%Y-%m-%d %H:%M} UTC"
        last = f"The refresh of {when} left the model as it was. {refresh.reason}"
    for line in filter(None, [found.ended_early, found.why, last]):
        say(line)


def pause(job: JobArgument, access: AccessOption = COORDINATOR_DIR) -> None:
    """Pause a job's training after the current round.

    Erasures from a model that is in service go on.
    """
    with errors_explained():
        operator_at(access).pause(job)
    say(f"{job} is paused. A round that has begun will still finish.")


def resume(job: JobArgument, access: AccessOption = COORDINATOR_DIR) -> None:
    """Resume a job that is paused or stalled.

    It also readmits the silos that were left out for failing.
    """
    with errors_explained():
        operator_at(access).resume(job)
    say(f"{job} goes on.")


def cancel(
    job: JobArgument, yes: YesOption = False, access: AccessOption = COORDINATOR_DIR
) -> None:
    """Cancel a job whose model is not in service.

    Every party destroys the job's weights, and its unspent privacy budget is freed. It cannot be
    undone.
    """
    with errors_explained():
        confirm(f"{job} cannot be resumed afterwards, and what it has spent stays spent.", yes=yes)
        operator_at(access).cancel(job)
    say(f"{job} is cancelled.")


def retire(
    job: JobArgument, yes: YesOption = False, access: AccessOption = COORDINATOR_DIR
) -> None:
    """End a job whose model is in service, and destroy the model.

    Every party destroys it, and signs that it did. The job's unspent privacy budget and its name
    are free again, and later requests do not concern it. It cannot be undone.
    """
    with errors_explained():
        confirm(f"The model of {job} is destroyed everywhere, for good.", yes=yes)
        operator_at(access).retire(job)
    say(f"{job} is retired. Each silo destroys its copies now, or on its return.")


def train(
    job: JobArgument,
    rounds: Annotated[
        int,
        typer.Option(
            "--to",
            metavar="ROUNDS",
            min=1,
            max=100_000,
            help="The total number of rounds to reach, including those already run.",
        ),
    ],
    access: AccessOption = COORDINATOR_DIR,
) -> None:
    """Train a model that is in service for more rounds.

    With differential privacy, the job file must have reserved budget for them in
    training.spare_rounds.
    """
    with errors_explained():
        say(operator_at(access).train(job, rounds).on_training_to(rounds))


def public_data(
    job: Annotated[
        Path, typer.Argument(metavar="JOB.yaml", help="The job file, as it was submitted.")
    ],
    file: Annotated[
        Path,
        typer.Argument(
            metavar="FILE", help="Public data with the job's input columns. It needs no labels."
        ),
    ],
    access: AccessOption = COORDINATOR_DIR,
) -> None:
    """Give a job unlabelled public data for distillation.

    After a silo's updates have been subtracted from the model, the coordinator distils on this data
    to recover accuracy.
    """
    from rescind_learning.spec.loader import read_job_file

    with errors_explained():
        name = read_job_file(job).name
        rows = operator_at(access).public_data(name, file)
    say(f"{name} has {rows:,} public rows.")
