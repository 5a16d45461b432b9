"""Refreshing a job's model, and adding members to it."""

from fastapi import APIRouter
from starlette.responses import Response

from rescind_coordinator.console.access import AsOperator
from rescind_core import clock
from rescind_core.errors import InputError
from rescind_ledger.entries.coordinator import Choice

router = APIRouter()
_CHOICES: dict[Choice, str] = {
    "new": (
        "It replaces the old model, which every party then destroys. The erasures that were filed "
        "before the refresh began become exact."
    ),
    "old": (
        "The new model is destroyed, and what it cost stays spent. No waiting erasure becomes "
        "exact, so some may miss the date on their receipts."
    ),
}


@router.post("/jobs/{digest}/refresh")
async def refresh(visit: AsOperator, digest: str) -> Response:
    job, forced = await visit.job(digest), bool(visit.text("even_if_unchanged"))
    warning = (
        "The model is trained again from the start, and the old one stays in service meanwhile. "
    )
    if job.refresh and job.refresh.times:
        warning += f"That uses one of each person's {job.refresh.times} trainings, for good. "
    warning += (
        "It runs even if no request, extract or member is new."
        if forced
        else "If no request, extract or member is new, it is skipped and costs nothing."
    )
    back = f"/jobs/{digest}"
    if question := visit.ask_first(f"Refresh {job.label}?", warning, "Refresh", back):
        return question
    visit.operations.refresh(digest, even_if_unchanged=forced)
    notice, view = "You have asked for a refresh.", (await visit.job(digest)).refresh
    if view and (delay := view.delay(clock.now())):
        notice += f" {delay}"
    return visit.done(notice, back)


@router.post("/jobs/{digest}/keep/{keep}")
async def choose_model(visit: AsOperator, digest: str, keep: Choice) -> Response:
    job, back = await visit.job(digest), f"/jobs/{digest}"
    # A page that was left open must not decide on a later refresh, whose figures it never showed.
    if not (job.refresh and job.refresh.worse and job.refresh.number == visit.number("refresh")):
        raise InputError(
            "That refresh does not await a choice.", "Open the job's page to see how it ended."
        )
    warning, button = f"{job.refresh.worse} {_CHOICES[keep]}", f"Keep the {keep} model"
    if question := visit.ask_first(f"{button} of {job.label}?", warning, button, back):
        return question
    visit.operations.choose_model(digest, keep)
    return visit.done(f"{job.label} keeps the {keep} model.", back)


@router.post("/jobs/{digest}/amendment")
async def amend(visit: AsOperator, digest: str) -> Response:
    job, silos = await visit.job(digest), [str(silo) for silo in visit.form.getlist("silo")]
    if not silos:
        raise InputError("No silo is chosen to join.", "Go back, and tick at least one.")
    threshold = visit.number("threshold") if visit.text("threshold").strip() else None
    made = visit.operations.amend(job.digest, silos, threshold)
    notice = f"You have proposed the amendment to {', '.join(made.members)}."
    return visit.done(notice, f"/jobs/{digest}")


@router.post("/jobs/{digest}/amendment/retract")
async def retract(visit: AsOperator, digest: str) -> Response:
    amendment = (await visit.job(digest)).amendment
    if amendment is None or amendment.number != visit.number("number"):
        raise InputError(
            "That amendment is not open.", "Open the job's page to see its members and amendment."
        )
    visit.operations.retract(amendment.number)
    return visit.done("The amendment is retracted.", f"/jobs/{digest}")
