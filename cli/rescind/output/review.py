"""A job in plain words, for the administrator who is asked to approve it."""

import json
from collections.abc import Iterator

from rescind.output.terminal import say, say_paragraph, say_section
from rescind.output.units import ROW_UNIT
from rescind_core.errors import InputError
from rescind_learning.job.disclosure import caveats, disclosures
from rescind_learning.job.job import Job
from rescind_learning.spec.data_spec import Data
from rescind_ledger.accounting import rdp
from rescind_ledger.accounting.budget import budget_of
from rescind_ledger.accounting.state import LedgerState
from rescind_ledger.entries.certificate import assumption_of
from rescind_ledger.entries.silo import Approved
from rescind_silo.admin.actions import Administrator, approval_of, parse_job
from rescind_silo.rules.policy import unpinned


def show(silo: Administrator, digest: str, document: bytes) -> InputError | None:
    """Print the job's review, and return why it cannot be approved, if anything shows that.

    It reads no data, so the approval itself may still fail.
    """
    job, state_dir = parse_job(document, digest), silo.state_dir
    approval, problem = approval_of(job, digest), None
    with state_dir.journal.open() as ledger:
        cost, pins = list(_cost(job, approval, ledger)), dict(ledger.pins)
        registered = ledger.datasets.get(job.dataset)
        left_out = ", ".join(repr(one.name) for one in ledger.suppressed_classes(job.dataset))
        try:
            if digest not in ledger.approvals:
                silo.require_acceptable(job, approval, ledger, unpinned(job, state_dir, ledger))
        except InputError as error:
            problem = error
    pins[state_dir.name] = state_dir.identity.public.fingerprint
    say(f"The job {job.spec.name}")
    say_section("What it is for", list(_facts(job)))
    say_section("How it reads the data", list(_data_section(job.spec.data)))
    if registered and registered.unit == "row":
        say_paragraph(ROW_UNIT)
    if left_out:
        say_paragraph(f"It gets no rows of these erased or restricted classes: {left_out}.")
    say_section("What it costs this silo", cost)
    say("\nWhat leaves this silo")
    for one in disclosures(job):
        say_paragraph(
            f"- {one.what}. {one.protection}. Read by: {one.reader[0].lower()}{one.reader[1:]}."
        )
    say()
    say_paragraph(" ".join([*caveats(job), assumption_of(job.plan.allowances, job.start) or ""]))
    fingerprints = {name: identity.fingerprint for name, identity in job.identities.items()}
    say_section(
        "Who takes part",
        [
            (
                name,
                shown,
                "new" if name not in pins else "known" if pins[name] == shown else "CHANGED",
            )
            for name, shown in fingerprints.items()
        ],
    )
    say(f"\nDigest: {digest}")
    say(
        "The digest covers all of the above. If every silo sees the same digest, nobody's key "
        "was swapped."
    )
    return problem


def _facts(job: Job) -> Iterator[tuple[str, str]]:
    spec, declared = job.spec, job.spec.governance
    yield "purpose", declared.purpose or "not stated"
    yield "legal basis", declared.legal_basis or "not stated"
    for name, party in (("the coordinator", declared.coordinator), *declared.silos.items()):
        if party.name or party.role:
            yield name, ", ".join(filter(None, [party.name, party.role]))
    yield "dataset", job.dataset
    yield "reads", ", ".join(spec.data.input_columns) or "images"
    yield "predicts", spec.data.label_column
    model = f"{spec.model.kind}, for {job.plan.rounds} rounds"
    yield "trains", model if spec.trains else "nothing: it gives statistics only"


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
    bound = job.plan.bound
    limit = (
        f"at most ε = {bound.epsilon:g} at δ = {bound.delta:g}, erasures included"
        if bound
        else "unlimited"
    )
    yield "privacy", limit
    if job.dataset in ledger.datasets and (budget := budget_of(ledger, job.dataset)).cap:
        new = [] if approval.job_digest in ledger.approvals else [approval]
        cost = rdp.cost(ledger.promised(job.dataset, *new), budget.cap.order)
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
