"""The erasure methods. Each is a workflow over the secure sum, and says whether it could run.

A method leaves its result in the run: a `base` that replaces the model, an adapter, or both. Each
step saves where it got to, so a restart goes on from there.
"""

from collections.abc import Awaitable, Callable, Mapping

from rescind_coordinator.erasure.methods import fused, newton, retraining, subtraction
from rescind_coordinator.jobs.context import ActiveJob
from rescind_coordinator.storage.tables import ErasureRow
from rescind_core.kinds.methods import Method

WORKFLOWS: Mapping[Method, Callable[[ActiveJob, ErasureRow], Awaitable[bool]]] = {
    "fused": fused.fused,
    "fedquit": fused.fedquit,
    "scrub": fused.scrub,
    "bad-teacher": fused.bad_teacher,
    "subtract": subtraction.subtract,
    "sisa": retraining.sisa,
    "retrain": retraining.retrain,
    "newton": newton.step,
}
