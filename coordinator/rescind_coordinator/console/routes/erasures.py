"""The queue of requests. No form here takes a person's id: those requests start at the silo."""

from typing import get_args

from fastapi import APIRouter
from starlette.responses import Response

from rescind_coordinator.console.access import (
    AsAuditor,
    AsOperator,
    RefusedError,
    attachment,
    site_of,
)
from rescind_coordinator.erasure.proposals import ProposalForm
from rescind_core.kinds.methods import Method
from rescind_ledger.entries.certificate import Certificate
from rescind_ledger.export import tables

router = APIRouter()
_UNKNOWN = (404, "There is no such request.", "Choose one from the list of erasures.")


@router.get("/erasures")
async def erasures(visit: AsAuditor) -> Response:
    jobs = (await visit.operations.look()).jobs
    rows = [(job, request) for job in jobs for request in job.requests]
    over = [row for row in rows if row[1].state in ("sealed", "ended")]
    held = [row for row in rows if row[1].state == "in force"]
    queue = [row for row in rows if row[1].state not in ("sealed", "ended", "in force")]
    return visit.page(
        "erasures",
        jobs=jobs,
        queue=sorted(queue, key=lambda row: row[1].deadline),
        held=held,
        over=sorted(over, key=lambda row: row[1].filed_at, reverse=True),
        methods=get_args(Method),
    )


@router.post("/proposals")
async def propose(visit: AsOperator) -> Response:
    scope, _, subject = visit.text("subject").partition(":")
    fields = {"job": visit.text("job"), "action": visit.text("action"), "scope": scope}
    form = ProposalForm.model_validate(
        fields | {"subject": subject, "method": visit.text("method") or None}
    )
    what = "this person" if scope == "person" else f"the {scope} {subject}"
    cost = " ".join(await visit.operations.preview_proposal(form))
    warning = (
        "Once the silos have signed, it is taken out of every model of this dataset, and the old "
        f"weights are destroyed. That cannot be undone. {cost}"
    )
    if form.action == "erase" and (
        question := visit.ask_first(
            f"Propose to erase {what}?", warning, "Propose the erasure", "/erasures"
        )
    ):
        return question
    visit.operations.propose(form)
    done = f"It is proposed. The silos' administrators must now sign it. {cost}"
    return visit.done(done.strip(), "/erasures")


@router.post("/proposals/{number}/retract")
async def retract(visit: AsOperator, number: int) -> Response:
    visit.operations.retract(number)
    return visit.done(
        "The proposal is retracted. Requests that silos have already signed stay in force.",
        "/erasures",
    )


@router.get("/erasures/{digest}/{id}")
async def erasure(visit: AsAuditor, digest: str, id: str) -> Response:
    job = await visit.job(digest)
    for request in job.requests:
        if request.id == id and request.certificate:
            return visit.page("certificate", job=job, request=request, one=request.certificate)
    raise RefusedError(*_UNKNOWN)


@router.get("/erasures/{digest}/{id}/certificate")
async def certificate(visit: AsAuditor, digest: str, id: str) -> Response:
    issues = site_of(visit.request).coordinator.state_dir.store.entries(Certificate, digest)
    for data in tables.certificate_files(r for r, one in issues if one.request == id).values():
        return attachment(f"certificate-{id}.json", data)
    raise RefusedError(*_UNKNOWN)
