"""The queue of requests. No form here takes a person's id: those requests start at the silo."""

import math
from collections.abc import Callable
from typing import Literal, get_args
from urllib.parse import urlencode

from fastapi import APIRouter
from starlette.responses import Response

from rescind_coordinator.console.access import (
    AsAuditor,
    AsOperator,
    RefusedError,
    Visit,
    attachment,
    site_of,
)
from rescind_coordinator.erasure.proposals import ProposalForm
from rescind_core import clock
from rescind_core.kinds.methods import Method
from rescind_ledger.entries.certificate import Certificate
from rescind_ledger.entries.chain import Record
from rescind_ledger.export import tables
from rescind_ledger.wording import is_exact_late

router = APIRouter()
_UNKNOWN = (404, "There is no such request.", "Choose one from the list of erasures.")
_PAGE = 25
_Only = Literal["", "waiting", "late", "unconfirmed"]
_FILTERS: dict[_Only, Callable[[Certificate], bool]] = {
    "waiting": lambda one: one.exact_by is not None,
    "late": lambda one: one.is_late or is_exact_late(one) or one.is_overdue(clock.now()),
    "unconfirmed": lambda one: bool(one.pending),
}


@router.get("/erasures")
async def erasures(
    visit: AsAuditor, job: str = "", month: str = "", only: _Only = "", page: int = 1
) -> Response:
    """Show the open requests, and one page of the completed ones that the filters let through."""
    jobs = (await visit.operations.look()).jobs
    rows = [(one, request) for one in jobs for request in one.requests]
    over = [row for row in rows if row[1].state in ("sealed", "ended")]
    held = [row for row in rows if row[1].state == "in force"]
    queue = [row for row in rows if row[1].state not in ("sealed", "ended", "in force")]
    found = [
        (one, request)
        for one, request in sorted(over, key=lambda row: row[1].filed_at, reverse=True)
        if job in ("", one.digest) and month in ("", f"{request.filed_at:%Y-%m}")
        if not only or (request.certificate and _FILTERS[only](request.certificate))
    ]
    pages = max(1, math.ceil(len(found) / _PAGE))
    page, chosen = min(max(1, page), pages), {"job": job, "month": month, "only": only}
    return visit.page(
        "erasures",
        jobs=jobs,
        queue=sorted(queue, key=lambda row: row[1].deadline)[:_PAGE],
        queued=len(queue),
        held=held,
        over=found[(page - 1) * _PAGE : page * _PAGE],
        found=len(found),
        labels=[(one.digest, one.label) for one in jobs],
        months=sorted(
            {(f"{r.filed_at:%Y-%m}", f"{r.filed_at:%B %Y}") for _, r in over}, reverse=True
        ),
        chosen=chosen,
        page=page,
        pages=pages,
        link=f"/erasures?{urlencode(chosen)}&page=",
        now=clock.now(),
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
            first = _issues(visit, digest, id)[0][1] if request.certificate.supersedes else None
            return visit.page(
                "certificate", job=job, request=request, one=request.certificate, first=first
            )
    raise RefusedError(*_UNKNOWN)


@router.get("/erasures/{digest}/{id}/certificate")
async def certificate(visit: AsAuditor, digest: str, id: str) -> Response:
    """Download the latest issue, which has the present guarantee and all confirmations."""
    latest, _ = _issues(visit, digest, id)[-1]
    (data,) = tables.certificate_files([latest]).values()
    return attachment(f"certificate-{id}.json", data)


def _issues(visit: Visit, digest: str, id: str) -> list[tuple[Record, Certificate]]:
    logged = site_of(visit.request).coordinator.state_dir.store.entries(Certificate, digest)
    if issues := [(record, one) for record, one in logged if one.request == id]:
        return issues
    raise RefusedError(*_UNKNOWN)
