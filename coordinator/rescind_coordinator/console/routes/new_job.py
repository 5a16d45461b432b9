"""Previewing and submitting a job."""

import asyncio
from typing import Any

from fastapi import APIRouter
from starlette.datastructures import UploadFile
from starlette.responses import Response

from rescind_coordinator.console.access import AsOperator, Visit, job_in
from rescind_coordinator.status.views import Status
from rescind_core.errors import InputError
from rescind_crypto.hashing import content_digest
from rescind_learning.spec.loader import parse_job

router = APIRouter()
_SUBMITTED = "The job is submitted. Each silo must now approve it."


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
