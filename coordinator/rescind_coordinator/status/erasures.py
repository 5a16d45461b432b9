"""A job's requests and proposals. A person appears only as "a person at" their silo."""

from collections.abc import Iterator

from rescind_coordinator.erasure import proposals, restriction
from rescind_coordinator.jobs.context import JobContext
from rescind_coordinator.jobs.lifecycle import REQUEST_STATES
from rescind_coordinator.replicas.index import Signed
from rescind_coordinator.status.request_views import (
    Effect,
    ProposalView,
    RequestEnding,
    RequestView,
)
from rescind_coordinator.storage.stages import RequestState
from rescind_ledger.entries.certificate import one_month_after
from rescind_ledger.entries.silo import Requested, Restriction
from rescind_ledger.wording import subject


def requests(job: JobContext) -> list[RequestView]:
    """Return the job's erasures and restrictions, the newest first."""
    views = [*_erasures(job), *_restrictions(job)]
    return sorted(views, key=lambda view: view.filed_at, reverse=True)


def open_proposals(job: JobContext) -> Iterator[ProposalView]:
    for record, proposal in proposals.open_proposals(job):
        yield ProposalView(
            number=record.head.seq,
            request=proposal.request,
            time=record.time,
            by=proposal.by,
            action=proposal.action,
            subject=subject(proposal.erased_class, proposal.erased_silo, proposal.silos),
            awaited=proposals.awaited(job, proposal),
        )


def _erasures(job: JobContext) -> Iterator[RequestView]:
    issued = {id: certificate for id, (_, certificate) in job.log.certificates.items()}
    begun: dict[str, RequestState] = dict.fromkeys(issued, "sealed")
    if run := job.requests.open_run():
        begun |= dict.fromkeys(run.requests, REQUEST_STATES[run.stage])
    binding, roster = job.requests.erasures(), list(job.roster.current().roster)
    for id, erasure in job.statements.filed(Requested, job.approved, job.digest).items():
        ending: RequestEnding | None = None if id in begun else job.control.ending
        if id not in binding and proposals.is_retracted(job, "erase", erasure):
            ending = "retracted"
        state = begun.get(id, "queued" if id in binding else "awaiting signatures")
        yield _view(erasure, roster, state, ending, certificate=issued.get(id))


def _restrictions(job: JobContext) -> Iterator[RequestView]:
    if not (filed := job.requests.restrictions_ever_filed()):
        return
    in_force, effects = job.requests.restrictions(), _effects(job)
    erased, roster = job.requests.erasures(), list(job.roster.current().roster)
    erasing = job.statements.filed(Requested, job.approved, job.digest)
    proposed = {(one.action, one.request) for _, one in proposals.open_proposals(job)}
    is_behind = restriction.is_behind(job) or job.row.stage == "training"
    for id, held in filed.items():
        signers = [silo for silo in held.signed if silo in roster]
        lifted_by = [silo for silo in held.signed if job.statements.has_lifted(silo, id)]
        ending: RequestEnding | None = job.control.ending
        if lifted_by and job.requests.is_lifted(held, roster):
            ending = "lifted"
        elif held.entry.erasure in erased:
            ending = "became an erasure"
        elif not signers:
            ending = "silo erased"
        elif not ending and id not in in_force and proposals.is_retracted(job, "restrict", held):
            ending = "retracted"
        state: RequestState = "awaiting signatures"
        if id in in_force:
            # One that is applied already stays in force while another is being applied.
            state = "under way" if is_behind and id not in job.log.restrictions else "in force"
        # Once a silo has signed the erasure, it refuses to lift the restriction.
        erasure = erasing.get(held.entry.erasure)
        asks = {} if erasure and erasure.signed.keys() & roster else {"lift": id}
        asks["erase"] = held.entry.erasure
        is_open = job.row.rounds and ending in (None, "retracted")
        yield _view(
            held,
            roster,
            state,
            ending,
            effect=effects.get(id),
            lifted_by=lifted_by,
            can=[action for action, of in asks.items() if is_open and (action, of) not in proposed],
        )


def _effects(job: JobContext) -> dict[str, Effect]:
    """Return each restriction's effect: that of its present run, or else of its last check."""
    found: dict[str, Effect] = {}
    runs = job.store.runs(job=job.digest, restricts=True)
    filed = job.requests.restrictions_ever_filed()
    for run in sorted(runs, key=lambda run: run.number):
        if run.stage == "restricted" or (run.stage == "dissolved" and run.check):
            of_a_class = Effect(
                has_adapter=run.progress.rounds > 0,
                check=run.check and run.check.judged(),
                base=run.model_before,
                shared_with=len(run.requests) - 1,
            )
            retained = run.check and run.check.of_the_retained()
            of_a_person = of_a_class.model_copy(update={"check": retained})
            for id in filed.keys() & run.requests:
                found[id] = of_a_class if filed[id].entry.erased_class else of_a_person
    return found


def _view(
    request: Signed[Requested] | Signed[Restriction],
    roster: list[str],
    state: RequestState,
    ending: RequestEnding | None,
    **more: object,
) -> RequestView:
    entry, state = request.entry, "ended" if ending else state
    name, silo = entry.class_name, getattr(entry, "erased_silo", None)
    is_unsigned = state == "awaiting signatures"
    return RequestView.model_validate(
        {
            "id": entry.request,
            "restricts": isinstance(entry, Restriction),
            "scope": entry.scope,
            "name": name or silo,
            "subject": subject(name, silo, request.signed, entry.unit),
            "state": state,
            "ending": ending,
            "signed": list(request.signed),
            "awaited": [one for one in roster if one not in request.signed] if is_unsigned else [],
            "filed_at": request.filed_at,
            "deadline": one_month_after(request.filed_at),
            "certificate": None,
            "erasure": entry.erasure,
            **more,
        }
    )
