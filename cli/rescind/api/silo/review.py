"""A job in plain words, for the administrator who is asked to approve it."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from rescind.api.silo.base import Result, listing
from rescind.output.units import ROW_UNIT
from rescind_core.errors import InputError
from rescind_learning.job.disclosure import caveats, disclosures
from rescind_learning.job.job import Job
from rescind_learning.spec.data_spec import Data
from rescind_learning.spec.job_file import UNLIMITED_TRAININGS, Spec
from rescind_ledger.accounting import rdp, reservations
from rescind_ledger.accounting.budget import budget_of
from rescind_ledger.accounting.state import LedgerState
from rescind_ledger.entries.amendment import Amendment
from rescind_ledger.entries.certificate import assumption_of
from rescind_ledger.entries.silo import Approved
from rescind_ledger.figures.table import Table
from rescind_proto import pb
from rescind_silo.admin.actions import Administrator, approval_of, parse_job
from rescind_silo.admin.amendments import amended_job, class_requests
from rescind_silo.rules.policy import unpinned


@dataclass(frozen=True, kw_only=True, repr=False)
class Review(Result):
    """It reads no data, so the approval itself may still fail."""

    spec: Spec
    digest: str
    """The job's or the amendment's. Compare it with the other silos before you approve it."""
    is_amendment: bool
    fingerprints: Mapping[str, str]
    """By silo."""
    problem: InputError | None
    """Why it cannot be approved as things stand."""
    sections: tuple[Table, ...]

    def tables(self) -> Iterator[Table]:
        yield from self.sections
        if self.problem:
            yield listing(f"It cannot be approved as things stand. {self.problem}")


def of_a_job(
    silo: Administrator, digest: str, document: bytes, *, newer_persons: bool = False
) -> Review:
    job, sections, problem = _described(silo, digest, document, newer_persons, None)
    return Review(
        spec=job.spec,
        digest=digest,
        is_amendment=False,
        fingerprints=_fingerprints(job),
        problem=problem,
        sections=(*sections, *_roster(silo, job, digest)),
    )


def of_an_amendment(
    silo: Administrator, amendment: Amendment, offer: pb.JobDocument, *, newer_persons: bool = False
) -> Review:
    """Return an amendment's review. For a silo that joins, it begins with that of the job."""
    job = amended_job(silo, amendment, offer.document)
    members, sections, problem = job.without(amendment.departed), list[Table](), None
    if joins := silo.state_dir.name in amendment.joining:
        _, sections, problem = _described(
            silo, amendment.job_digest, offer.document, newer_persons, amendment
        )
    rows = [
        ("joining", f"{', '.join(amendment.joining)}, from the next refresh"),
        ("threshold", f"{amendment.threshold} of {len(members.roster)} silos"),
        *[("departed earlier", ", ".join(amendment.departed))] * bool(amendment.departed),
    ]
    note = "" if joins else " ".join(caveats(members))
    if joins and (classes := [repr(r.class_name) for r in class_requests(job, amendment, offer)]):
        note = (
            "The job has erased or restricted these classes, so approving files the same here, for "
            f"every job on {job.dataset!r}: {', '.join(classes)}."
        )
    sections.append(listing(f"An amendment to the job {job.spec.name}", rows, note))
    return Review(
        spec=job.spec,
        digest=amendment.digest,
        is_amendment=True,
        fingerprints=_fingerprints(members),
        problem=problem,
        sections=(*sections, *_roster(silo, members, amendment.digest)),
    )


def _described(
    silo: Administrator,
    digest: str,
    document: bytes,
    newer_persons: bool,
    amendment: Amendment | None,
) -> tuple[Job, list[Table], InputError | None]:
    """Return the job with its present members, all that it does, and why it cannot be approved."""
    job, state_dir, problem = parse_job(document, digest), silo.state_dir, None
    with state_dir.journal.open() as ledger:
        approval = approval_of(
            job, digest, ledger, newer_persons=newer_persons, joins=bool(amendment)
        )
        if roster := amendment or ledger.amendments.get(digest):
            job = job.amended(roster).without(roster.departed)
        replaced = ledger.approvals.get(job.replaces or "")
        cost, registered = list(_cost(job, approval, ledger)), ledger.datasets.get(job.dataset)
        left_out = ", ".join(repr(one.name) for one in ledger.suppressed_classes(job.dataset))
        try:
            if digest not in ledger.approvals:
                silo.require_acceptable(job, approval, ledger, unpinned(job, state_dir, ledger))
        except InputError as error:
            problem = error
    retires = f"Once in service it retires the job {replaced.job if replaced else job.replaces}."
    sections = [
        listing(f"The job {job.spec.name}"),
        listing("What it is for", list(_facts(job)), retires * bool(job.replaces)),
        listing(
            "How it reads the data",
            list(_data_section(job.spec.data)),
            ROW_UNIT * bool(registered and registered.unit == "row"),
            f"It gets no rows of these erased or restricted classes: {left_out}." * bool(left_out),
        ),
        listing("What it costs this silo", cost),
        listing(
            "What leaves this silo",
            (),
            *(
                f"- {what}. {protection}. Read by: {reader[0].lower()}{reader[1:]}."
                for what, protection, reader in disclosures(job)
            ),
        ),
        listing(
            "", (), " ".join([*caveats(job), assumption_of(job.plan.allowances, job.start) or ""])
        ),
    ]
    return job, sections, problem


def _fingerprints(job: Job) -> dict[str, str]:
    return {name: identity.fingerprint for name, identity in job.identities.items()}


def _roster(silo: Administrator, job: Job, digest: str) -> Iterator[Table]:
    with silo.state_dir.journal.open() as ledger:
        pins = ledger.pins | {silo.state_dir.name: silo.state_dir.identity.public.fingerprint}
    rows = [
        (name, shown, "new" if name not in pins else "known" if pins[name] == shown else "CHANGED")
        for name, shown in _fingerprints(job).items()
    ]
    yield listing("Who takes part", rows)
    yield listing(
        f"Digest: {digest}",
        (),
        "The digest covers all of the above. If every silo sees the same digest, nobody's key "
        "was swapped.",
    )


def _facts(job: Job) -> Iterator[tuple[str, str]]:
    spec, declared = job.spec, job.spec.governance
    yield "purpose", declared.purpose or "not stated"
    yield "legal basis", declared.legal_basis or "not stated"
    for name, party in (("the coordinator", declared.coordinator), *declared.silos.items()):
        if party.name or party.role:
            yield name, ", ".join(filter(None, [party.name, party.role]))
    yield "dataset", job.dataset
    yield "reads", ", ".join(spec.data.input_columns) or "images"
    if groups := spec.evaluation.groups:
        yield "measures the model by", ", ".join(groups)
    yield "predicts", ", ".join(spec.data.label_columns)
    model = f"{spec.model.kind}, for {job.plan.rounds} rounds"
    if spec.model.name:
        yield (
            "starts from",
            f"{spec.model.name}, with the digest {spec.model.sha256}. The coordinator supplies its "
            "weights, and this silo does not check that they are that model's",
        )
    yield "trains", model if spec.trains else "nothing: it gives statistics only"
    if spec.refresh:
        limit = f". Each person is in at most {spec.trainings} trainings"
        limit *= spec.trainings != UNLIMITED_TRAININGS
        yield (
            "refreshes",
            f"every {spec.refresh.every_days:g} days, on the extract of the day{limit}",
        )


def _data_section(data: Data) -> Iterator[tuple[str, str]]:
    """Yield every key of the job's data section, so that the administrator sees each value.

    If a job lists a value that only one person has, its approval reveals whether they are present.
    """
    given = data.model_dump(mode="json", exclude_defaults=True)
    given["holdout"] = data.holdout
    features = {f"features.{name}": one for name, one in given.pop("features", {}).items()}
    for key, value in (given | features).items():
        yield json.dumps(key, ensure_ascii=False)[1:-1], json.dumps(value, ensure_ascii=False)


def _cost(job: Job, approval: Approved, ledger: LedgerState) -> Iterator[tuple[str, str]]:
    bound, later = job.plan.bound, "erasures and refreshes" if job.spec.refresh else "erasures"
    limit = (
        f"at most ε = {bound.epsilon:g} at δ = {bound.delta:g}, {later} included"
        if bound
        else "unlimited"
    )
    yield "privacy", limit
    if approval.first_intake:
        yield "persons", f"only those of intake {approval.first_intake} and later"
    if job.dataset in ledger.datasets and (budget := budget_of(ledger, job.dataset)).cap:
        new = [] if approval.job_digest in ledger.approvals else [approval]
        cost = reservations.promised(ledger, job.dataset, *new).cost(budget.cap.order)
        share = cost / max(rdp.capacity(budget.cap), 1e-12)
        yield (
            "the dataset's budget",
            f"ε = {budget.cap.epsilon:g}, of which {budget.left:.0%} is left now",
        )
        if new:
            yield (
                "after approval",
                f"{1 - share:.0%} is left" if share <= 1 else "it would be exceeded",
            )
