"""`rescind operator status`."""

from typing import TYPE_CHECKING, Annotated

import typer

from rescind.commands.operator.calling import find_job, look
from rescind.commands.options import COORDINATOR_DIR, StateOption
from rescind.output.terminal import JsonOption, errors_explained, say, say_json, say_section

if TYPE_CHECKING:
    from rescind_coordinator.status.views import JobView, Status


def status(
    job: Annotated[str | None, typer.Argument(metavar="[JOB]")] = None,
    folder: StateOption = COORDINATOR_DIR,
    as_json: JsonOption = False,
) -> None:
    """Show what needs attention, the silos, the jobs and the users; or one job in full."""
    with errors_explained(as_json=as_json):
        standing = look(folder)
        found = find_job(standing, job) if job else None
    if as_json:
        say_json((found or standing).model_dump(mode="json"))
    elif found:
        _show_job(found)
    else:
        _show_all(standing)


def _show_all(standing: "Status") -> None:
    from rescind.output.summary import BUDGETS, budget_line

    say(f"Coordinator at {standing.address}, with the fingerprint {standing.fingerprint}")
    say_section(
        "Needs attention",
        [("!" if one.urgent else "-", " ".join(one.text.split())) for one in standing.concerns],
    )
    say_section("Silos", [(s.name, s.state, s.fingerprint or "") for s in standing.silos])
    budgets = [(silo.name, budget_line(one)) for silo in standing.silos for one in silo.budgets]
    say_section(BUDGETS, budgets)
    say_section(
        "Jobs",
        [
            (job.name, job.state, f"{job.rounds} rounds" + ", ended early" * bool(job.ended_early))
            for job in standing.jobs
        ],
    )
    say_section("Users", [(user.name, user.role) for user in standing.users])
    say_section(
        "Latest actions",
        [(f"{one.time:%Y-%m-%d %H:%M}", one.by, one.what) for one in standing.activity[:5]],
    )


def _show_job(job: "JobView") -> None:
    from rescind_ledger.wording import figure

    progress = f", {job.stage} {job.done}/{job.total}" if job.total else ""
    say(f"{job.name}: {job.state}{progress}")
    for line in filter(None, [job.step and f"Protocol step: {job.step}", job.why, job.ended_early]):
        say(line)
    say(f"Digest: {job.digest}")
    say_section(
        "Approvals",
        [(s, answer, f"in {job.rounds_of[s]} rounds") for s, answer in job.approvals.items()],
    )
    say_section(
        f"{job.metric}, on the classes that remain",
        [(one.model[:12], one.label, figure(one.figure)) for one in job.quality]
        or [("The current model has no figure.",)] * bool(job.versions),
    )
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
