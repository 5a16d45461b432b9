"""Why silos cannot approve a job as things stand, judged from the copies of their ledgers.

It is advice: each silo decides by its own ledger, and only the silo can check its file's columns.
"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from typing import NamedTuple

from rescind_coordinator.planning.cost import Cost
from rescind_coordinator.replicas.budgets import Account
from rescind_core.errors import InputError
from rescind_core.kinds.risks import RISKS
from rescind_crypto.secagg.threshold import default_threshold
from rescind_learning.job.disclosure import risks_of
from rescind_learning.spec.job_file import Spec
from rescind_ledger.accounting import reservations
from rescind_ledger.accounting.state import LedgerState


class Obstacle(NamedTuple):
    cause: str
    remedy: str
    rules_out: bool
    """Whether the job is at fault, so that nobody would want it submitted as it is."""

    def __str__(self) -> str:
        return f"{self.cause} {self.remedy}"


class _Finding(NamedTuple):
    """What stands in the way at one silo. Silos with the same finding share a sentence."""

    problem: str
    remedy: str
    of_the_data: bool = False
    """Whether the job does not fit the dataset as it is registered.

    In contrast, a policy is often set for a job, and other jobs free their budget when they end.
    """
    is_final: bool = False
    """Whether nothing that the silo does can lift it."""


def obstacles(
    spec: Spec, dataset: str, silos: Collection[str], accounts: Mapping[str, Account]
) -> list[str]:
    """Return sentences on why silos cannot approve the job as things stand, each with its remedy.

    `silos` is the whole roster. A silo that has approved the job has none.
    """
    return [str(obstacle) for obstacle in find_obstacles(spec, dataset, silos, accounts)]


def find_obstacles(
    spec: Spec, dataset: str, silos: Collection[str], accounts: Mapping[str, Account]
) -> list[Obstacle]:
    """Return the obstacles. Those to the data rule the job out if every silo has one."""
    ledgers = {silo: accounts.get(silo, Account()).ledger for silo in sorted(silos)}
    waiting = {silo: one for silo, one in ledgers.items() if not _has_approved(one, spec, dataset)}
    threshold = spec.threshold or default_threshold(max(2, len(silos)))
    try:
        cost = Cost(spec, dataset, waiting.values())
    except InputError as error:
        return [Obstacle(error.cause, error.remedy, rules_out=True)]
    found: defaultdict[_Finding, list[str]] = defaultdict(list)
    for silo, ledger in waiting.items():
        for finding in (
            *_of_the_dataset(spec, dataset, ledger),
            *_of_the_budget(spec, dataset, ledger, cost),
            *_of_the_roster(dataset, silos, ledger),
            *_of_the_policy(spec, threshold, ledger),
        ):
            found[finding].append(silo)
    unfit = {silo for finding, where in found.items() if finding.of_the_data for silo in where}
    return [
        Obstacle(
            f"At {_listed(where)}, {finding.problem}.",
            finding.remedy,
            finding.is_final or (finding.of_the_data and unfit == ledgers.keys()),
        )
        for finding, where in found.items()
    ]


def datasets_of(ledger: LedgerState) -> list[str]:
    """Return the names of the datasets that a silo has registered."""
    return sorted(ledger.datasets)


def _has_approved(ledger: LedgerState, spec: Spec, dataset: str) -> bool:
    """Only one job that has not ended has this name, so the name tells."""
    return any(
        (approval.job, approval.dataset) == (spec.name, dataset) and not ledger.has_ended(digest)
        for digest, approval in ledger.approvals.items()
    )


def _unfit(problem: str, remedy: str) -> _Finding:
    return _Finding(problem, remedy, of_the_data=True)


def _of_the_dataset(spec: Spec, dataset: str, ledger: LedgerState) -> Iterator[_Finding]:
    if dataset not in datasets_of(ledger):
        yield _unfit(
            f"no dataset {dataset!r} is registered",
            "Give the job a dataset that its silos have. Or have this one registered with `rescind "
            "silo register`, which shows here once the silo's agent is connected.",
        )
        return
    registered, data = ledger.datasets[dataset], spec.data
    if registered.unit == "row" and data.person:
        yield _unfit(
            f"{dataset!r} has no id column, and the job names {data.person!r}",
            "Remove data.person from the job.",
        )
    elif registered.unit == "person" and not (data.person or data.image):
        yield _unfit(
            f"{dataset!r} has an id column, and the job names none",
            "Name that column in data.person.",
        )


def _of_the_budget(spec: Spec, dataset: str, ledger: LedgerState, cost: Cost) -> Iterator[_Finding]:
    if dataset not in datasets_of(ledger) or not (cap := ledger.datasets[dataset].cap):
        return
    if spec.privacy is None:
        yield _unfit(
            f"{dataset!r} has a budget of ε = {cap.epsilon:g}, and the job has no privacy",
            "Set privacy.epsilon in the job, or give it a dataset without a budget.",
        )
    elif not reservations.fits_dataset_budget(ledger, cost.approval):
        asked = f"the job's ε = {spec.privacy.epsilon:g}"
        budget = f"the budget of {dataset!r}, which is ε = {cap.epsilon:g}"
        if spec.privacy.delta != cap.delta:
            asked += f" at δ = {spec.privacy.delta:g}"
            budget += f" at δ = {cap.delta:g}"
        raised = "the budget raised with `rescind silo register --epsilon`."
        remedy = (
            f"Lower privacy.epsilon to {fits:g}, which every silo has room for, or have {raised}"
            if (fits := cost.affordable_epsilon)
            else f"Cancel or retire a job that has reserved it, or have {raised}"
        )
        if reservations.first_intake_with_room(ledger, cost.approval) is not None:
            yield _Finding(
                f"only the newer persons have room for {asked} in {budget}",
                f"{remedy} Or the silo approves it for them alone, with --newer-persons.",
            )
        elif reservations.promised(LedgerState(), dataset, cost.approval).fit(cap):
            yield _Finding(f"other jobs leave too little room for {asked} in {budget}", remedy)
        else:
            yield _unfit(f"{asked} does not fit {budget}", remedy)


def _of_the_roster(dataset: str, silos: Collection[str], ledger: LedgerState) -> Iterator[_Finding]:
    for silo in sorted(silos):
        if ledger.has_erased(dataset, silo):
            yield _Finding(
                f"the erasure of {silo} from the models of {dataset!r} was signed",
                f"Leave {silo} out of the job.",
                is_final=True,
            )


def _of_the_policy(spec: Spec, threshold: int, ledger: LedgerState) -> Iterator[_Finding]:
    policy = ledger.policy
    for risk in risks_of(spec, threshold):
        if not policy.allows(risk):
            yield _Finding(
                f"the policy does not allow {RISKS[risk].subject}",
                f"{RISKS[risk].alternative}, or have the risk accepted with `rescind silo policy "
                f"--allow {risk}`.",
            )
    if (plugin := spec.model.plugin) and policy.plugins.get(plugin.name) != plugin.sha256:
        yield _Finding(
            f"the policy does not allow the plug-in {plugin.name!r} with the job's digest",
            "Send its file to the silo's administrator, who reads it and runs `rescind silo "
            f"policy --allow-plugin {plugin.name}=FILE.py`.",
        )
    if spec.refresh and spec.refresh.every_days < policy.days_between_refreshes:
        yield _Finding(
            f"the policy wants at least {policy.days_between_refreshes:g} days between refreshes",
            "Raise refresh.every_days, or have `rescind silo policy --days-between-refreshes` "
            "lowered.",
        )


def _listed(names: list[str]) -> str:
    return " and ".join(filter(None, (", ".join(names[:-1]), names[-1])))
