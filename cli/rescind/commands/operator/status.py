"""`rescind operator status`."""

from typing import TYPE_CHECKING, Annotated

import typer

from rescind.commands.operator.calling import fetch_status, find_job
from rescind.commands.options import COORDINATOR_DIR, StateOption
from rescind.output.terminal import JsonOption, errors_explained, say, say_json, say_section

if TYPE_CHECKING:
    from rescind_coordinator.status.views import JobView, Status


def status(
    job: Annotated[
        str | None,
        typer.Argument(metavar="[JOB]", help="A job's name or digest, to show that job in full."),
    ] = None,
    folder: StateOption = COORDINATOR_DIR,
    as_json: JsonOption = False,
) -> None:
    """Show the state of the federation, or of one job.

    Without JOB, it shows alerts, silos, privacy budgets, jobs and users. With JOB, it shows that
    job's progress, approvals, models, requests and proposals.
    """
    with errors_explained(as_json=as_json):
        overview = fetch_status(folder)
        found = find_job(overview, job) if job else None
    if as_json:
        say_json((found or overview).model_dump(mode="json"))
    elif found:
        _show_job(found)
    else:
        _show_all(overview)


def _show_all(overview: "Status") -> None:
    from rescind.output.summary import show_budgets

    say(f"Coordinator at {overview.address}, with the fingerprint {overview.fingerprint}")
    say_section(
        "Needs attention",
        [("!" if one.urgent else "-", " ".join(one.text.split())) for one in overview.concerns],
    )
    say_section("Silos", [(s.name, s.state, s.fingerprint or "") for s in overview.silos])
    show_budgets([((silo.name,), one) for silo in overview.silos for one in silo.budgets])
    say_section(
        "Jobs",
        [
            (
                job.name,
                job.state,
                f"{job.rounds} rounds"
                + ", ended early" * bool(job.ended_early)
                + ", with a flagged erasure" * bool(job.flags()),
            )
            for job in overview.jobs
        ],
    )
    say_section("Users", [(user.name, user.role) for user in overview.users])
    say_section(
        "Latest actions",
        [(f"{one.time:%Y-%m-%d %H:%M}", one.by, one.what) for one in overview.activity[:5]],
    )


def _show_job(job: "JobView") -> None:
    from rescind.output import tables
    from rescind_ledger.wording import figure

    progress = f", {job.stage} {job.done}/{job.total}" if job.total else ""
    say(f"{job.name}: {job.state}{progress}")
    for line in filter(
        None, [job.step and f"Protocol step: {job.step}", job.why, job.ended_early, *job.flags()]
    ):
        say(line)
    say(f"Digest: {job.digest}")
    say_section("Refreshes", list(job.refresh.facts()) if job.refresh else [])
    say_section("Amendment", list(job.amendment.facts()) if job.amendment else [])
    say_section(
        "Approvals",
        [(s, answer, f"in {job.rounds_of[s]} rounds") for s, answer in job.approvals.items()],
    )
    say_section(
        f"{job.metric} from model to model, on the classes that remain",
        [(one.model[:12], one.label, figure(one.figure)) for one in job.quality]
        or [("The current model has not been evaluated.",)] * bool(job.versions),
    )
    tables.show(job.results.quality(in_detail=False))
    if job.results.evaluation or job.results.statistics:
        say(f"\n`rescind operator results {job.name}` shows all figures, with their plots.")
    say_section("Models", [(one.model[:12], one.made_by, one.state) for one in job.versions])
    say_section(
        "Downloads", [(d.model[:12], d.by, f"{d.time:%Y-%m-%d %H:%M}") for d in job.downloads]
    )
    say_section(
        "Requests",
        [
            (
                one.id,
                f"{'restrict' if one.restricts else 'erase'} {one.subject}",
                one.state + f", from {', '.join(one.awaited)}" * bool(one.awaited),
                f"deadline {one.deadline:%Y-%m-%d}",
                one.guarantee_so_far(),
            )
            for one in job.requests
        ],
    )
    say_section(
        "Proposals",
        [
            (str(one.number), f"{one.action} {one.subject}", f"awaits {', '.join(one.awaited)}")
            for one in job.proposals
        ],
    )
