"""The smallest δ that a new job may promise. Jobs that were approved keep theirs."""

import math

from rescind_core.errors import InputError
from rescind_crypto.mechanism import all_allowances
from rescind_crypto.randomness import least_delta
from rescind_learning.job.job import Plan


def require_delta_within_reach(plan: Plan, weights: int, trainings: int | None = None) -> None:
    """Refuse a δ too small for the noise sampler's precision, given all that the plan draws.

    `weights` is the number of trained weights in one shard. Each step draws one value for each.
    """
    if plan.bound is None:
        return
    steps = sum((a.times or 0) * a.mechanism.steps for *_, a in all_allowances(plan.allowances))
    steps *= trainings or 1
    if plan.bound.delta < (least := least_delta(steps * weights)):
        raise InputError(
            f"The noise cannot honour δ = {plan.bound.delta:g}: the job draws {steps * weights:,} "
            f"values of it, which are exact only to a probability of {least:.1e}.",
            f"Raise privacy.delta to 1e{math.ceil(math.log10(least))} or more, or train fewer "
            "weights for fewer steps.",
        )
