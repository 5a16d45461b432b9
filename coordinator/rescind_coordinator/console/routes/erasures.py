"""The queue of requests. No form here takes a person's id: those requests start at the silo."""

import math
import re
from collections.abc import Callable
from typing import Annotated, Literal
from urllib.parse import urlencode

from fastapi import APIRouter, Query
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
from rescind_core.errors import InputError
from rescind_ledger.entries.certificate import Certificate
from rescind_ledger.entries.chain import Record
from rescind_ledger.entries.coordinator import Proposing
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
_REQUEST_ID = re.compile(r"([0-9a-f]{32})?")
_QUESTIONS: dict[Proposing, tuple[str, str, str]] = {
    "erase": (
        "Propose to erase {}?",
        "Propose the erasure",
        "Once the silos have signed, it is taken out of every model of this dataset, and the old "
        "weights are destroyed. That cannot be undone.",
    ),
    "restrict": (
        "Propose to restrict {}?",
        "Propose the restriction",
        "Once the silos have signed, it is taken out of use in every model of this dataset. The "
        "old weights are kept, so that this can be lifted.",
    ),
    "lift": (
        "Propose to put {} back into use?",
        "Propose to lift it",
        "Once the silos have signed, the restriction is lifted from every model of this dataset.",
    ),
}


@router.get("/erasures")
async def erasures(
    visit: AsAuditor,
    job: str = "",
    id: Annotated[str, Query(alias="request")] = "",
    month: str = "",
    only: _Only = "",
    page: int = 1,
) -> Response:
    """Show the open requests, and one page of the completed ones that the filters let through."""
    everything, id = (await visit.operations.look()).jobs, id.strip()
    if not _REQUEST_ID.fullmatch(id):  # It may be a person's id, so it is not repeated.
        raise InputError(
            "That is not a request's id. A person's own id is of no use here.",
            "Enter the 32 characters that `rescind silo status` and the silo's receipt show.",
        )
    jobs = [one for one in everything if job in ("", one.digest)]
    rows = [(one, r) for one in jobs for r in one.requests if id in ("", r.id, r.erasure)]
    rows.sort(key=lambda row: row[1].filed_at, reverse=True)
    queue = sorted((row for row in rows if row[1].is_open), key=lambda row: row[1].deadline)
    held = [row for row in rows if row[1].state == "in force"]
    over = [row for row in rows if row[1].state in ("sealed", "ended")]
    found = [
        (one, request)
        for one, request in over
        if month in ("", f"{request.filed_at:%Y-%m}")
        if not only or (request.certificate and _FILTERS[only](request.certificate))
    ]
    pages = max(1, math.ceil(len(found) / _PAGE))
    page = min(max(1, page), pages)
    chosen = {"job": job, "request": id, "month": month, "only": only}
    target = next((one for one in jobs if one.has_model), None)
    may_propose = visit.may("operator") and not id
    return visit.page(
        "erasures",
        queue=queue[:_PAGE],
        queued=len(queue),
        proposals=[(one, p) for one in jobs for p in one.proposals if id in ("", p.request)],
        held=held[:_PAGE],
        holding=len(held),
        over=found[(page - 1) * _PAGE : page * _PAGE],
        found=len(found),
        labels=[(one.digest, one.label) for one in everything],
        months=sorted(
            {(f"{r.filed_at:%Y-%m}", f"{r.filed_at:%B %Y}") for _, r in over}, reverse=True
        ),
        chosen=chosen,
        page=page,
        pages=pages,
        link=f"/erasures?{urlencode(chosen)}&page=",
        now=clock.now(),
        target=target,
        others=sum(one.has_model for one in everything) > 1,
        choices=may_propose and target and visit.operations.possible_proposals(target.digest),
    )


@router.post("/proposals")
async def propose(visit: AsOperator) -> Response:
    scope, _, subject = visit.text("subject").partition(":")
    fields = {"job": visit.text("job"), "action": visit.text("action"), "scope": scope}
    form = ProposalForm.model_validate(
        fields | {"subject": subject, "method": visit.text("method") or None}
    )
    costs = await visit.operations.preview_proposal(form)
    # The preview has refused anything but a restriction's id, so that is safe to repeat.
    named = {"person": f"under the restriction {subject}", "class": repr(subject)}
    what = f"the {scope} {named.get(scope, subject)}"
    question, button, warning = _QUESTIONS[form.action]
    back = f"/erasures?job={(await visit.job(form.job)).digest}"
    if asked := visit.ask_first(question.format(what), "\n".join([warning, *costs]), button, back):
        return asked
    visit.operations.propose(form)
    return visit.done("Your proposal has gone to the silos' administrators, to be signed.", back)


@router.post("/proposals/{number}/retract")
async def retract(visit: AsOperator, number: int) -> Response:
    visit.operations.retract(number)
    return visit.done(
        "The proposal is retracted. A silo that has signed it keeps its own request in force.",
        "/erasures",
    )


@router.get("/erasures/{digest}/{id}/restriction")
async def restriction(visit: AsAuditor, digest: str, id: str) -> Response:
    job = await visit.job(digest)
    for request in job.requests:
        if request.id == id and request.restricts:
            return visit.page("restriction", job=job, request=request)
    raise RefusedError(*_UNKNOWN)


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
