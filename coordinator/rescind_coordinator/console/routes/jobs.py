"""Submitting, watching, pausing, cancelling and retiring jobs."""

import asyncio
from typing import Any

from fastapi import APIRouter
from markupsafe import Markup
from starlette.datastructures import UploadFile
from starlette.responses import Response

from rescind_coordinator.console.access import AsAuditor, AsOperator, Visit, job_in, site_of
from rescind_coordinator.status.views import JobView, Status
from rescind_core.errors import InputError
from rescind_crypto.hashing import content_digest
from rescind_learning.spec.loader import parse_job
from rescind_ledger.entries.coordinator import Steering
from rescind_report import charts
from rescind_report.svg import COLOURS

router = APIRouter()
_SUBMITTED = "The job is submitted. Each silo must now approve it."
_DONE: dict[Steering, str] = {
    "pause": "is paused",
    "resume": "goes on",
    "cancel": "is cancelled",
    "retire": "is retired. Each silo destroys its copies now, or on its return",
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


@router.get("/jobs/new")
async def new(visit: AsOperator) -> Response:
    replaces = visit.request.query_params.get("replaces", "")
    return _form(visit, await visit.operations.look(), "", replaces)


@router.post("/jobs/new")
async def preview_or_submit(visit: AsOperator) -> Response:
    text, replaces = visit.text("job"), visit.text("replaces")
    federation = await visit.operations.look()
    old = job_in(federation, replaces) if replaces else None
    try:
        text = await _uploaded(visit) or text
        spec = await asyncio.to_thread(parse_job, text)
        dataset = visit.text("dataset").strip() or (old.dataset if old else spec.name)
        ticked = {str(silo) for silo in visit.form.getlist("silo")}
        roster = sorted(ticked or federation.default_roster(dataset))
        plan = await visit.operations.preview(spec, roster, dataset, guess=visit.number("persons"))
        # Only the very job whose plan was shown can be submitted.
        shown = content_digest(repr((spec, roster, dataset, replaces)).encode())
        if visit.text("submit") != shown:
            terms = {"roster": roster, "dataset": dataset, "old": old, "spec": spec}
            return _form(visit, federation, text, replaces, plan=plan, shown=shown, **terms)
        known = {job.digest: job for job in (await visit.operations.look()).jobs}
        digest = content_digest(visit.operations.submit(spec, roster, dataset, replaces or None))
        notice = known[digest].on_resubmission() if digest in known else _SUBMITTED
    except InputError as error:
        return _form(visit, federation, text, replaces, 400, error=error)
    return visit.done(notice, f"/jobs/{digest}")


@router.get("/jobs/{digest}")
async def job(visit: AsAuditor, digest: str) -> Response:
    federation = await visit.operations.look()
    found = job_in(federation, digest)
    figures = [(one.label, one.figure) for one in found.quality]
    quality = Markup(charts.quality(figures, found.metric)) if figures else None  # noqa: S704
    return visit.page(
        "job", job=found, federation=federation, quality=quality, **await _spending(visit, found)
    )


@router.post("/jobs/{digest}/train")
async def train_further(visit: AsOperator, digest: str) -> Response:
    digest, rounds = (await visit.job(digest)).digest, visit.number("rounds")
    warning = "The budget that these rounds spend cannot be recovered."
    if question := visit.ask_first(
        f"Train on to {rounds} rounds?", warning, "Train", f"/jobs/{digest}"
    ):
        return question
    visit.operations.train_further(digest, rounds)
    notice = (await visit.job(digest)).on_training_to(rounds)
    return visit.done(notice, f"/jobs/{digest}")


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
    return visit.done(f"{found.label} {_DONE[action]}.", back)


async def _uploaded(visit: Visit) -> str | None:
    if not isinstance(file := visit.form.get("file"), UploadFile):
        return None
    try:
        return (await file.read()).decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError("The file is not UTF-8 text.", "Save it as UTF-8.") from None


def _form(
    visit: Visit, federation: Status, text: str, replaces: str, status: int = 200, /, **found: Any
) -> Response:
    lines = text.splitlines()
    problems = [
        (number, lines[number - 1][:200] if number <= len(lines) else "", problem)
        for number, problem in getattr(found.get("error"), "problems", ())
    ]
    return visit.page(
        "new_job",
        status,
        text=text,
        silos=[silo.name for silo in federation.silos if silo.state in ("connected", "offline")],
        replaceable=[job for job in federation.jobs if "retire" in job.can],
        replaces=replaces,
        problems=problems,
        **{"plan": None, "error": None} | found,
    )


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
