"""Watching, pausing, cancelling and retiring jobs."""

from typing import Any

from fastapi import APIRouter
from markupsafe import Markup
from starlette.responses import Response

from rescind_coordinator.console.access import (
    AsAuditor,
    AsOperator,
    Visit,
    attachment,
    job_in,
    site_of,
)
from rescind_coordinator.status.views import JobView
from rescind_ledger.entries.coordinator import Steering
from rescind_ledger.wording import counted
from rescind_report import charts
from rescind_report.svg import COLOURS

router = APIRouter()
_DONE: dict[Steering, str] = {
    "pause": "You have paused {}.",
    "resume": "You have resumed {}.",
    "cancel": "You have cancelled {}.",
    "retire": "You have retired {}. Each silo destroys its copies now, or on its return.",
}
_WARNINGS: dict[Steering, str] = {
    "cancel": (
        "Its weights are destroyed here and at every silo, and it cannot be resumed. What it has "
        "spent stays spent. The rest of its budget is free for other jobs."
    ),
    "retire": (
        "Its model is destroyed here and at every silo, for good, and later requests do not "
        "concern it. Downloaded copies are out of reach. What it has spent stays spent. The rest "
        "of its budget, and its name, are free for other jobs."
    ),
}


@router.get("/jobs")
async def jobs(visit: AsAuditor) -> Response:
    return visit.page("jobs", jobs=(await visit.operations.look()).jobs)


@router.get("/jobs/{digest}")
async def job(visit: AsAuditor, digest: str) -> Response:
    federation = await visit.operations.look()
    found = job_in(federation, digest)
    figures = [(one.label, one.figure) for one in found.quality]
    quality = Markup(charts.quality(figures, found.metric)) if figures else None  # noqa: S704
    return visit.page(
        "job", job=found, federation=federation, quality=quality, **await _spending(visit, found)
    )


@router.get("/jobs/{digest}/file")
async def job_file(visit: AsAuditor, digest: str) -> Response:
    return visit.page("job_file", job=await visit.job(digest))


@router.get("/jobs/{digest}/file/download")
async def download_job_file(visit: AsAuditor, digest: str) -> Response:
    found = await visit.job(digest)
    return attachment(f"{found.name}.yaml", found.file.encode())


@router.post("/jobs/{digest}/train")
async def train_further(visit: AsOperator, digest: str) -> Response:
    found, rounds, back = await visit.job(digest), visit.number("rounds"), f"/jobs/{digest}"
    warning = "The model stays in service, and changes with each round. "
    warning += "The budget that these rounds spend cannot be recovered." * bool(found.bound)
    if question := visit.ask_first(f"Train on to {rounds} rounds?", warning, "Train", back):
        return question
    visit.operations.train_further(digest, rounds)
    when = " It begins once the job is resumed." * (found.state == "paused")
    return visit.done(f"You have asked for {counted(rounds, 'round')} in all.{when}", back)


@router.post("/jobs/{digest}/{action}")
async def steer(visit: AsOperator, digest: str, action: Steering) -> Response:
    found = await visit.job(digest)
    verb, back = action.capitalize(), f"/jobs/{digest}"
    if action in _WARNINGS and (
        question := visit.ask_first(
            f"{verb} {found.label}?", _WARNINGS[action], f"{verb} the job", back
        )
    ):
        return question
    visit.operations.steer(digest, action)
    return visit.done(_DONE[action].format(found.label), back)


async def _spending(visit: Visit, job: JobView) -> dict[str, Any]:
    """Return the chart and legend of the silos that have spent most of the dataset's budget."""
    coordinator = site_of(visit.request).coordinator
    budgets = {
        silo: budget
        for silo, account in (await coordinator.budgets.accounts()).items()
        for budget in account.budgets
        if silo in job.approvals and budget.dataset == job.dataset and budget.epsilon
    }
    shown = sorted(sorted(budgets, key=lambda silo: -budgets[silo].spent)[: len(COLOURS)])
    curves = [
        [(n, e) for n, _, e in await coordinator.budgets.curve(silo, job.dataset)] for silo in shown
    ]
    caps = [cap.epsilon for silo in shown if (cap := budgets[silo].cap)]
    chart = Markup(charts.spending(curves, min(caps))) if caps else None  # noqa: S704
    return {"spending": chart, "legend": [(silo, budgets[silo]) for silo in shown]}
