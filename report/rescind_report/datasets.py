"""The report on each dataset, with what NIST SP 800-226 asks a guarantee to state."""

import itertools
from collections.abc import Iterator, Mapping
from datetime import date

from rescind_core.kinds.noise import FROM_STORED, NOISE_MODES
from rescind_core.kinds.risks import RISKS
from rescind_learning.job.job import Job
from rescind_ledger import wording
from rescind_ledger.accounting.budget import Budget, budget_of, spending_curve
from rescind_ledger.accounting.state import LedgerState
from rescind_ledger.export.evidence import Evidence
from rescind_ledger.export.exported_chain import ExportedChain
from rescind_report import charts
from rescind_report.pdf import Block

_METHOD = (
    (
        "Variant",
        "(ε, δ)-differential privacy. Two datasets are neighbours if one has one more unit of "
        "privacy. A smaller ε protects better. The budget covers every job on the dataset, also "
        "those outside this report.",
    ),
    ("Mechanism", "Gaussian noise on clipped contributions, with Poisson sampling (DP-SGD)."),
    (
        "Accountant",
        "Rényi accounting of the sampled Gaussian mechanism. The dataset's budget is the "
        "guarantee: the silo enforces it at an order fixed beforehand. The running ε is taken at "
        "the best order, and is for information.",
    ),
    (
        "Limits",
        "ε assumes ideal Gaussian noise and unmodified software at the silo, and does not cover "
        "what timing may reveal. A person in several datasets has the sum of their budgets.",
    ),
)
_UNITS = {
    "person": "A person: all rows with one id, in this dataset.",
    "row": "A row. A person with several rows is protected less.",
}
_LOCAL = "The silo adds the full noise itself. It need trust neither the coordinator nor its peers."


def section(
    evidence: Evidence, states: Mapping[str, LedgerState], jobs: Mapping[str, Job]
) -> Iterator[Block]:
    yield Block(kind="section", text="Privacy of each dataset")
    yield Block(
        kind="text", text="These are the parameters that NIST SP 800-226 asks a guarantee to state."
    )
    yield Block(kind="facts", rows=_METHOD)
    selection, used = evidence.selection, {job.dataset for job in jobs.values()}
    for silo in states:
        own = _until(selection.until, evidence.ledgers[silo]) if selection.until else states[silo]
        for dataset in own.datasets.keys() & used if selection.job_digest else own.datasets:
            budget = budget_of(own, dataset)
            history = [time for time, mechanism, _ in own.history[dataset] if mechanism]
            charges = sum(selection.has_time(time) for time in history)
            counts = ("Charges", f"{len(history):,}, of which {charges:,} are in the period")
            yield Block(kind="subsection", text=f"{dataset}, at {silo}")
            yield Block(
                kind="facts", rows=[*_facts(budget, own.widest_caps.get(dataset, 0)), counts]
            )
            if budget.cap and history:
                curve = [(number, epsilon) for number, _, epsilon in spending_curve(own, dataset)]
                yield Block(kind="chart", text=charts.spending([curve], budget.cap.epsilon))


def _until(day: date, ledger: ExportedChain) -> LedgerState:
    state = LedgerState()
    for record in itertools.takewhile(lambda record: record.time.date() <= day, ledger.records):
        state.add(record)
    return state


def _facts(budget: Budget, widest_cap: float) -> Iterator[tuple[str, str]]:
    yield "Unit of privacy", _UNITS[budget.unit]
    if (cap := budget.cap) is None:
        yield (
            "The dataset's budget",
            "None. The dataset is unbounded, and has no guarantee across its jobs.",
        )
        return
    yield (
        "The dataset's budget",
        f"ε = {cap.epsilon:g}, δ = {cap.delta:g}, at the Rényi order {cap.order}",
    )
    widest = cap.model_copy(update={"epsilon": max(widest_cap, cap.epsilon)})
    yield "What it means", wording.best_guess(widest, budget.unit)
    if widest_cap > cap.epsilon:
        yield (
            "Earlier budget",
            f"ε = {widest_cap:g}. Charges were made under it, so it is the guarantee.",
        )
    shares = f"{budget.spent:.0%} of the budget is spent, and {budget.reserved:.0%} reserved"
    yield "Running ε", f"{budget.epsilon:.2f}. {shares}."
    risks = (NOISE_MODES[FROM_STORED[party]].risk for party in budget.trusts)
    yield "Trust model", " ".join(RISKS[risk].warning for risk in risks if risk) or _LOCAL
