"""A job's requests and proposals. A person appears only as "a person at" their silo."""

from collections.abc import Iterator

from rescind_coordinator.erasure import proposals, restriction
from rescind_coordinator.jobs.context import JobContext
from rescind_coordinator.jobs.lifecycle import REQUEST_STATES
from rescind_coordinator.replicas.index import Signed
from rescind_coordinator.status.views import ProposalView, RequestView
from rescind_coordinator.storage.stages import RequestState
from rescind_ledger.entries.certificate import Certificate, one_month_after
from rescind_ledger.entries.silo import Requested, Restriction
from rescind_ledger.wording import subject


def requests(job: JobContext) -> list[RequestView]:
    statements, has_ended = job.statements, job.control.ending is not None
    issued = {id: certificate for id, (_, certificate) in job.log.certificates.items()}
    begun: dict[str, RequestState] = dict.fromkeys(issued, "sealed")
    if run := job.requests.open_run():
        begun |= dict.fromkeys(run.requests, REQUEST_STATES[run.stage])
    binding, in_force, views = job.requests.erasures(), job.requests.restrictions(), []
    for id, erasure in statements.filed(Requested, job.approved, job.digest).items():
        waiting: RequestState = "queued" if id in binding else "awaiting signatures"
        state = begun.get(id, "ended" if has_ended else waiting)
        views.append(_view(job, erasure, state, issued.get(id)))
    applied: RequestState = (
        "under way" if restriction.is_behind(job) or job.row.stage == "training" else "in force"
    )
    remaining = job.roster.current().roster
    for id, held in job.requests.restrictions_ever_filed().items():
        over = job.requests.is_lifted(held, remaining) or has_ended or held.entry.erasure in binding
        state = "ended" if over else applied if id in in_force else "awaiting signatures"
        views.append(_view(job, held, state, None))
    return sorted(views, key=lambda view: view.filed_at, reverse=True)


def open_proposals(job: JobContext) -> Iterator[ProposalView]:
    for record, proposal in proposals.open_proposals(job):
        yield ProposalView(
            number=record.head.seq,
            time=record.time,
            by=proposal.by,
            action=proposal.action,
            subject=subject(proposal.erased_class, proposal.erased_silo, proposal.silos),
            awaited=proposals.awaited(job, proposal),
        )


def _view(
    job: JobContext,
    request: Signed[Requested] | Signed[Restriction],
    state: RequestState,
    certificate: Certificate | None,
) -> RequestView:
    entry = request.entry
    name, silo = entry.class_name, getattr(entry, "erased_silo", None)
    unsigned = [s for s in job.roster.current().roster if s not in request.signed]
    return RequestView.model_validate(
        {
            "id": entry.request,
            "restricts": isinstance(entry, Restriction),
            "scope": entry.scope,
            "name": name or silo,
            "subject": subject(name, silo, request.signed, entry.unit),
            "state": state,
            "signed": list(request.signed),
            "awaited": unsigned if state == "awaiting signatures" else [],
            "filed_at": request.filed_at,
            "deadline": one_month_after(request.filed_at),
            "certificate": certificate,
        }
    )
