"""A preview of what a request would do to a job's model, and to its reserve.

The reserve is the part of the job's budget that is set aside for erasures.
"""

from collections.abc import Iterator
from typing import Protocol

from rescind_core.kinds.methods import Method, Scope
from rescind_core.kinds.tasks import Purpose
from rescind_learning.job.job import Job
from rescind_learning.unlearning import methods


class TimesLeft(Protocol):
    def __call__(self, purpose: Purpose, /, *, secondary: bool) -> float:
        """Return how many more rounds an allowance pays for."""


def consequences(
    job: Job, left: TimesLeft, scope: Scope, *, restricts: bool, method: Method | None = None
) -> Iterator[str]:
    """Yield sentences on what a request costs the job, if it risks the model or the reserve."""
    if not job.spec.trains:
        return
    effects = []
    if scope == "class" and len(job.spec.data.label.classes) == 2:
        effects.append("only one class will be left, so THE MODEL WILL ALWAYS PREDICT THAT CLASS")
    if job.plan.bound and restricts:
        effects.append(_effect_of_restriction(job, left, scope))
    elif job.spec.refresh and job.plan.bound:
        effects += _effects_with_refreshes(job, left, scope, method)
    elif job.plan.bound and scope != "person":
        effects.append(_effect_of_erasure(job, left, scope))
    elif job.plan.bound and method == "retrain" and Purpose.RETRAINING not in job.plan.allowances:
        effects.append(_effect_of_unplanned_retraining(job, left))
    yield from (f"In the job {job.spec.name!r}, {effect}." for effect in effects)


def _effects_with_refreshes(
    job: Job, left: TimesLeft, scope: Scope, method: Method | None
) -> Iterator[str]:
    chosen = methods.choose(job.spec, scope, method)
    spent = scope != "person" and chosen != "subtract" and not left(Purpose.REPAIR, secondary=False)
    if chosen == "retrain" or spent:
        lost = ". If too few persons have one left, THE MODEL MAY BE DESTROYED" * (
            scope != "person"
        )
        yield (
            f"it starts a refresh at once, which is one of the {job.spec.trainings} trainings that "
            f"each person may be in{lost}"
        )


def _effect_of_unplanned_retraining(job: Job, left: TimesLeft) -> str:
    if rounds := min(job.plan.rounds, left(Purpose.REPAIR, secondary=True)):
        return (
            f"no budget was set aside for retraining. It takes {rounds:g} rounds from the reserve "
            "for persons and restrictions, which can use that up, and the model may lose much "
            "accuracy. A job with erasure.method: retrain plans for it"
        )
    return "no budget is left for retraining, so the guarantee will be certified, and not exact"


def _effect_of_erasure(job: Job, left: TimesLeft, scope: Scope) -> str:
    retrains = Purpose.RETRAINING in job.plan.allowances
    rounds = left(Purpose.RETRAINING if retrains else Purpose.REPAIR, secondary=False)
    runs = rounds / (job.plan.rounds if retrains else job.plan.repair_rounds)
    if runs > 1:
        more = ". Most methods for a silo take two" * (scope == "silo" and not retrains)
        return (
            f"it draws on the reserve for classes and silos, which has {runs:.2g} runs left{more}"
        )
    if runs > 0:
        return (
            "it takes the last of the reserve for classes and silos. If another request takes "
            "that first, or a class is erased later, the model will be destroyed"
        )
    if job.keeps_totals and methods.automatic(job.spec, scope) == "subtract":
        return (
            "the reserve is spent. The silo is subtracted, with no recovery after that, so the "
            "model may lose accuracy. If the subtraction cannot run, the model will be destroyed"
        )
    return "the reserve is spent, so no repair can run: THE MODEL WILL BE DESTROYED"


def _effect_of_restriction(job: Job, left: TimesLeft, scope: Scope) -> str:
    if runs := left(Purpose.REPAIR, secondary=True) / job.plan.repair_rounds:
        return (
            "it spends a run of the reserve for persons and restrictions, which has "
            f"{runs:.2g} left. Lifting it does not give that run back"
        )
    closed = ", and the class's output is closed" if scope == "class" else ""
    return f"no budget is left for an adapter. The data is only taken out of use{closed}"
