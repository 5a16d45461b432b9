"""Personalising a job's model on the site's rows, and comparing it with the two that it combines.

The personalised model is never written anywhere. Each command makes it anew, from the rows and the
federated model of that moment, so no erasure has anything of it to destroy.
"""

from collections.abc import Callable
from typing import TypeVar

from rescind_core.errors import InputError
from rescind_learning.job.job import Job
from rescind_learning.local import comparison
from rescind_learning.local.cohort import Cohort
from rescind_learning.local.comparison import Comparison
from rescind_learning.local.serving import PersonalisedBundle
from rescind_learning.local.site_models import Personalised, personalise
from rescind_silo.local.held_model import HeldModel, own_features
from rescind_silo.local.rows import SiteRows, current_access
from rescind_silo.storage.state_dir import StateDir

_T = TypeVar("_T")


def personalised(
    state_dir: StateDir, job_digest: str, served: Callable[[], HeldModel]
) -> PersonalisedBundle:
    """Return the personalised model. `served` gives the federated one."""

    def make(held: HeldModel, rows: SiteRows) -> PersonalisedBundle:
        return PersonalisedBundle(held.bundle, _personalise(held, rows, rows.in_use()))

    return _with_no_erasure_between(state_dir, job_digest, served, make)


def compare(state_dir: StateDir, job_digest: str, served: Callable[[], HeldModel]) -> Comparison:
    def make(held: HeldModel, rows: SiteRows) -> Comparison:
        spec, everyone = held.job.spec, rows.in_use()
        _require_two_classes(held.job, rows)
        comparison.scored_holdout(spec, everyone)  # To refuse before the training, not after it.
        model = _personalise(held, rows, everyone)
        return comparison.compare(
            spec, everyone, model, federated=held.bundle.outputs, weights=held.digest
        )

    return _with_no_erasure_between(state_dir, job_digest, served, make)


def _require_two_classes(job: Job, rows: SiteRows) -> None:
    if job.has_one_class_without(rows.access.classes):
        raise InputError(
            "Fewer than two classes are neither erased nor restricted, so all models give the "
            "same answer.",
            "`rescind silo status` lists the requests. Compare again if a restriction is lifted.",
        )


def _personalise(held: HeldModel, rows: SiteRows, everyone: Cohort) -> Personalised:
    job, spec = held.job, held.job.spec
    return personalise(
        spec,
        own_features(held.state_dir, job),
        everyone,
        federated=held.bundle.outputs,
        weights=held.digest,
        closed=job.outputs_of(rows.access.classes),
    )


def _with_no_erasure_between(
    state_dir: StateDir,
    job_digest: str,
    served: Callable[[], HeldModel],
    make: Callable[[HeldModel, SiteRows], _T],
) -> _T:
    """Return what `make` gives. Start again if a request is filed or sealed while it works."""

    def standing() -> object:
        with state_dir.journal.open() as ledger:
            of_the_model = len(ledger.seals[job_digest]), ledger.has_model(job_digest)
        return of_the_model, current_access(state_dir, job_digest)

    while True:
        before = standing()
        made = make(served(), SiteRows(state_dir, job_digest))
        if standing() == before:
            return made
