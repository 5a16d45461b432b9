"""Previewing and submitting a job."""

import asyncio
from dataclasses import replace
from typing import NamedTuple

from fastapi import APIRouter
from starlette.responses import Response

from rescind_coordinator.console.access import AsOperator, Visit, job_in
from rescind_coordinator.console.job_form import JobForm
from rescind_coordinator.console.uploaded import uploaded
from rescind_coordinator.planning.estimate import Forecast
from rescind_coordinator.planning.readiness import Obstacle
from rescind_coordinator.planning.submission import name_is_used
from rescind_coordinator.status.views import JobView, Status
from rescind_core.errors import InputError
from rescind_crypto.hashing import content_digest
from rescind_learning.spec.job_file import Spec
from rescind_learning.spec.loader import as_yaml, parse_job

router = APIRouter()
_SUBMITTED = "The job is submitted. Each silo must now approve it."


class _Preview(NamedTuple):
    spec: Spec
    roster: list[str]
    dataset: str
    old: JobView | None
    plan: Forecast

    @property
    def digest(self) -> str:
        """The submit button carries it, so that only the job whose plan was shown is submitted."""
        terms = (self.spec, self.roster, self.dataset, self.old and self.old.digest)
        return content_digest(repr(terms).encode())


@router.get("/jobs/new")
async def new(visit: AsOperator, copy: str = "", replaces: str = "") -> Response:
    if not (copy or replaces):
        return await JobForm().page(visit)
    view = await visit.job(copy or replaces)
    job = visit.operations.job_as_submitted(view.digest)
    members = tuple(silo for silo, state in view.approvals.items() if state != "erased")
    form = JobForm(as_yaml(job.spec), members, job.dataset, replaces)
    rename = " Give it a name of its own." * (view.state not in ("cancelled", "retired"))
    return await form.page(visit, said=f"This is a copy of {view.label}.{rename}")


@router.post("/jobs/new")
async def preview_or_submit(visit: AsOperator) -> Response:
    form, federation = JobForm.sent_with(visit), await visit.operations.look()
    old = job_in(federation, form.replaces) if form.replaces else None
    obstacles: list[Obstacle] = []
    try:
        form = replace(form, text=await _uploaded_text(visit) or form.text)
        spec = await asyncio.to_thread(parse_job, form.text)
        dataset = form.dataset or (old.dataset if old else spec.name)
        roster = list(form.silos or sorted(federation.default_roster(dataset)))
        obstacles = await visit.operations.obstacles(spec, roster, dataset)
        form, spec = await form.with_weights(visit, spec)
        plan = await visit.operations.preview(
            spec, roster, dataset, guess=visit.number("persons"), replaces=form.replaces or None
        )
        preview = _Preview(spec, roster, dataset, old, plan)
        is_wanted = visit.text("submit") == preview.digest
        if twin := _job_named(federation, spec.name):  # The preview has found it to be this job.
            if is_wanted:  # The button was pressed twice.
                return visit.done(twin.on_resubmission(), f"/jobs/{twin.digest}")
            raise name_is_used(spec)
        if any(obstacle.rules_out for obstacle in obstacles):
            return await form.page(visit, obstacles=obstacles)
        if not is_wanted:
            return await form.page(visit, obstacles=obstacles, preview=preview)
        document = visit.operations.submit(spec, roster, dataset, form.replaces or None)
    except InputError as error:
        return await form.page(visit, error, obstacles=obstacles)
    return visit.done(_SUBMITTED, f"/jobs/{content_digest(document)}")


def _job_named(federation: Status, name: str) -> JobView | None:
    in_use = (job for job in federation.jobs if job.state not in ("cancelled", "retired"))
    return next((job for job in in_use if job.name == name), None)


async def _uploaded_text(visit: Visit) -> str | None:
    if (file := await uploaded(visit)) is None:
        return None
    try:
        return file.content.decode("utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(f"{file.name} is not UTF-8 text.", "Save it as UTF-8.") from None
