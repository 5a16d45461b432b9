"""Submitting jobs, and following, pausing, resuming, cancelling, retiring and extending them."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rescind.commands.operator.calling import JobArgument, call, fetch_status, find_job, wait_for
from rescind.commands.options import COORDINATOR_DIR, PluginOption, StateOption, YesOption, confirm
from rescind.output.terminal import JsonOption, errors_explained, note, say, say_json
from rescind_crypto.hashing import content_digest

if TYPE_CHECKING:
    pass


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
    folder: StateOption = COORDINATOR_DIR,
    as_json: JsonOption = False,
) -> None:
    """Submit a job for the silos to approve.

    It prints the job's digest. Training starts once every silo has run `rescind silo approve`. To
    see the job's noise and privacy cost beforehand, run `rescind plan`.
    """
    from rescind_learning.job.pretrained import read_pretrained
    from rescind_learning.models.plugins import Plugins, read_code
    from rescind_learning.spec.loader import read_job_file
    from rescind_learning.weights.checkpoints import Checkpoints

    with errors_explained(as_json=as_json):
        spec, pretrained = read_pretrained(read_job_file(job), job)
        code, before = read_code(spec.model, plugin), fetch_status(folder)
        old = find_job(before, replaces) if replaces else None
        name = dataset or (old.dataset if old else spec.name)
        roster = sorted(set(silos or before.default_roster(name)))
        if code:
            Plugins(folder / "plugins").install(code)
        offered = Checkpoints(folder / "offered")
        try:
            if pretrained:
                offered.put(pretrained)
            document = call(
                folder,
                lambda operator: operator.submit(spec, roster, name, old.digest if old else None),
            )
        finally:
            if pretrained:  # The coordinator has a copy of what it has accepted.
                offered.discard(content_digest(pretrained))
        digest = content_digest(document)
        again = next((job.on_resubmission() for job in before.jobs if job.digest == digest), None)
    if as_json:
        say_json({"ok": True, "digest": digest, "silos": roster, "new": again is None})
        return
    names = ", ".join(roster)
    say(again or f"Submitted {spec.name} to {names}. It starts once they have all approved it.")
    say(f"Digest: {digest}")


def follow(job: JobArgument, folder: StateOption = COORDINATOR_DIR) -> None:
    """Show a job's progress until it has nothing left to do.

    If the job stalls, it says why.
    """

    with errors_explained():
        found = wait_for(folder, job)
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


def pause(job: JobArgument, folder: StateOption = COORDINATOR_DIR) -> None:
    """Pause a job's training after the current round.

    Erasures from a model that is in service go on.
    """
    _steer(folder, job, "pause", "is paused. A round that has begun will still finish")


def resume(job: JobArgument, folder: StateOption = COORDINATOR_DIR) -> None:
    """Resume a job that is paused or stalled.

    It also readmits the silos that were left out for failing.
    """
    _steer(folder, job, "resume", "goes on")


def cancel(job: JobArgument, yes: YesOption = False, folder: StateOption = COORDINATOR_DIR) -> None:
    """Cancel a job whose model is not in service.

    Every party destroys the job's weights, and its unspent privacy budget is freed. It cannot be
    undone.
    """
    with errors_explained():
        confirm(f"{job} cannot be resumed afterwards, and what it has spent stays spent.", yes=yes)
    _steer(folder, job, "cancel", "is cancelled")


def retire(job: JobArgument, yes: YesOption = False, folder: StateOption = COORDINATOR_DIR) -> None:
    """End a job whose model is in service, and destroy the model.

    Every party destroys it, and signs that it did. The job's unspent privacy budget and its name
    are free again, and later requests do not concern it. It cannot be undone.
    """
    with errors_explained():
        confirm(f"The model of {job} is destroyed everywhere, for good.", yes=yes)
    _steer(folder, job, "retire", "is retired. Each silo destroys its copies now, or on its return")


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
    folder: StateOption = COORDINATOR_DIR,
) -> None:
    """Train a model that is in service for more rounds.

    With differential privacy, the job file must have reserved budget for them in
    training.spare_rounds.
    """
    with errors_explained():
        call(folder, lambda operator: operator.train_further(job, rounds))
        say(find_job(fetch_status(folder), job).on_training_to(rounds))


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
    folder: StateOption = COORDINATOR_DIR,
) -> None:
    """Give a job unlabelled public data for distillation.

    After a silo's updates have been subtracted from the model, the coordinator distils on this data
    to recover accuracy.
    """
    from rescind_learning.data.public_inputs import read_inputs
    from rescind_learning.spec.loader import read_job_file

    with errors_explained():
        spec = read_job_file(job)
        inputs, notes = read_inputs(spec.data, file)
        for text in notes:
            note(f"Note: {text}")
        call(folder, lambda operator: operator.supply_public_data(spec.name, inputs))
    say(f"{spec.name} has {len(inputs):,} public rows.")


def _steer(folder: Path, job: str, action: str, done: str) -> None:
    with errors_explained():
        call(folder, lambda operator: operator.steer(job, action))
    say(f"{job} {done}.")
