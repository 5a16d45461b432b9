"""The unlearning methods. Each is a sequence of secure sums, and returns whether it could run.

- `fused`: FUSED, which trains a sparse adapter.
- `full_model`: FedQUIT, SCRUB and Bad Teaching. They share `adapter_rounds` with FUSED.
- `subtraction`: subtracting a silo's updates.
- `retraining`: retraining from scratch, and SISA.
- `newton`: one Newton step.

A method leaves its result in the run's `progress`: a `base` that replaces the model, an adapter, or
both. Each step saves its progress, so a restart goes on from there.
"""

from collections.abc import Awaitable, Callable, Mapping

from rescind_coordinator.erasure.methods import full_model, fused, newton, retraining, subtraction
from rescind_coordinator.jobs.context import JobContext
from rescind_coordinator.storage.runs import ErasureRun
from rescind_core.kinds.methods import Method

WORKFLOWS: Mapping[Method, Callable[[JobContext, ErasureRun], Awaitable[bool]]] = {
    "fused": fused.fused,
    "fedquit": full_model.fedquit,
    "scrub": full_model.scrub,
    "bad-teacher": full_model.bad_teacher,
    "subtract": subtraction.subtract,
    "sisa": retraining.sisa,
    "retrain": retraining.retrain,
    "newton": newton.step,
}
