"""Which of a dataset's rows a task may read.

Suppressed rows, those that are erased or restricted, are read only by their own unlearning.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from rescind_core.kinds.methods import METHODS, REREADING, Loss
from rescind_core.kinds.tasks import Purpose
from rescind_learning.job.job import Job
from rescind_learning.unlearning import methods
from rescind_ledger.accounting.state import LedgerState
from rescind_ledger.entries.silo import ErasedClass, Intakes, Request, Requested
from rescind_proto import pb
from rescind_silo.refusal import RefusalError
from rescind_silo.storage.settings import Settings


@dataclass(frozen=True, kw_only=True)
class Access:
    """The rows that are suppressed, and those of them that a task reads in order to forget them."""

    persons: frozenset[str]
    """The tags of all suppressed persons. `classes` has all suppressed classes."""
    classes: tuple[ErasedClass, ...]
    forgotten_persons: frozenset[str] = frozenset()
    forgotten_classes: tuple[ErasedClass, ...] = ()
    forgets_everyone: bool = False
    only_forgotten: bool = False
    intakes: Intakes | None = None
    """The intakes whose persons may be read, or None for all."""
    losses: int = 0
    """How often the record of intakes was lost. Rows that were read before are in other intakes."""

    @property
    def columns(self) -> list[str]:
        """The label columns in which a class is suppressed, for this job or another."""
        return sorted({erased.column for erased in self.classes})

    @property
    def forgets(self) -> bool:
        return bool(self.forgotten_persons or self.forgotten_classes or self.forgets_everyone)


def access(
    job: Job,
    purpose: Purpose,
    loss: Loss,
    requests: Sequence[Request],
    settings: Settings,
    ledger: LedgerState,
) -> Access:
    """Return the rows that a task may read.

    `requests` are those of the task's that this silo filed itself, after it approved the job.
    """
    erased = settings.suppressed.get(job.dataset, {})
    method = REREADING.get(loss) if purpose is Purpose.REPAIR else None
    # A person's or a silo's rows are read again only if this silo's own request says so.
    reread = [
        request
        for request in requests
        if method
        and isinstance(request, Requested)
        and (request.scope == "person" or request.erased_silo == settings.name)
        and method == methods.choose(job.spec, request.scope, request.method)
    ]
    if method and reread and METHODS[method].singles_out and not ledger.policy.allows("alone"):
        raise RefusalError(pb.POLICY_FORBIDS)
    aims_at_classes = method or purpose is Purpose.CHECK or loss is Loss.RULE_OUT
    ids = {request.request for request in reread}
    return replace(
        suppressed(settings, ledger, job.dataset),
        forgotten_persons=frozenset(tag for tag, request in erased.items() if request in ids),
        forgotten_classes=tuple(
            r.erased_class for r in requests if r.erased_class and aims_at_classes
        ),
        forgets_everyone=any(request.erased_silo for request in reread),
        only_forgotten=method == "fedquit",
    )


def suppressed(settings: Settings, ledger: LedgerState, dataset: str) -> Access:
    """Return the access of a task that serves no request."""
    restricted = settings.restricted.get(dataset, {})
    in_force = (tag for tag, request in restricted.items() if request not in ledger.lifted)
    return Access(
        persons=frozenset([*settings.suppressed.get(dataset, {}), *in_force]),
        classes=tuple(ledger.suppressed_classes(dataset)),
        losses=ledger.intakes.losses[dataset],
    )


def unmatched(settings: Settings, ledger: LedgerState, dataset: str) -> list[str]:
    """Return the requests whose person a restore has lost. Any row might be theirs."""
    erased = set(settings.suppressed.get(dataset, {}).values())
    either = erased | set(settings.restricted.get(dataset, {}).values())
    persons = (request for request in ledger.in_force(dataset) if request.scope == "person")
    lost = (r for r in persons if r.request not in (erased if isinstance(r, Requested) else either))
    return list(dict.fromkeys(request.request for request in lost))
