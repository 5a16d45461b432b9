"""Try each control and each method on a copy of one trained federation."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from benchmarks.erasure.federation import Federation, Outcome
from benchmarks.erasure.scenarios import Scenario
from rescind.targets import Orders
from rescind_learning.spec.job_file import Spec

ROUNDS, MORE_ROUNDS = 20, 5
NOTHING, FURTHER, RETRAINING = CONTROLS = ("nothing", "further training", "retraining")
DISTILLED, REFRESHED = "subtract, distil", "auto, then refresh"
_GOING_ON = (RETRAINING, "auto", "subtract")
"""After these, a backdoor is measured again after more rounds, as it might come back."""


@dataclass(frozen=True)
class Trial:
    method: str
    outcome: Outcome
    later: Outcome | None = None
    """The outcome after five more ordinary rounds, without the erased data."""


def job(
    model: str, *, private: bool, holdout: float = 0.2, refresh: bool = False, **erasure: object
) -> Spec:
    side = 14 if model == "logistic" else 28  # So that its Hessian is within the limit.
    spare = {} if erasure or refresh else {"spare_rounds": MORE_ROUNDS}
    return Spec(
        name="fashion",
        data={
            "person": "person",
            "image": {"shape": [1, side, side]},
            "label": {"classes": list(range(10))},
            "holdout": holdout,
        },
        model={"kind": model} | ({"hidden": [64]} if model == "mlp" else {}),
        training={"rounds": ROUNDS, **spare},
        privacy={"epsilon": 4} if private else "none",
        erasure=erasure,
        **({"refresh": {}} if refresh else {}),
    )


def trials(original: Federation, scenario: Scenario, methods: Sequence[str]) -> Iterator[Trial]:
    """Yield the trial of each of these methods and controls. `original` has been trained."""
    spec, more = original.spec, Orders(train_to=ROUNDS + MORE_ROUNDS)
    for method in methods:
        name = f"{scenario.name}, {method}"
        if method == FURTHER:  # The rows are deleted, or the erased silo switches off.
            federation = original.fork(name, scenario.silos | scenario.remaining)
            outcome = federation.run(more, absent=scenario.silos.keys() - scenario.remaining.keys())
        elif method == RETRAINING:
            federation = Federation(original.folder / name, spec, scenario.remaining)
            outcome = federation.run(Orders())
        else:
            federation = original.fork(name, scenario.silos)
            named = {"auto": None, DISTILLED: "subtract"}.get(method, method)
            public = scenario.public if method == DISTILLED else None
            outcome = federation.run(Orders(erase=scenario.targets, method=named), public=public)
            if named and outcome.certificate.method != named:
                raise RuntimeError(f"{outcome.certificate.method} ran in the place of {named}.")
        goes_on = method in _GOING_ON and "backdoor" in scenario.probes and not spec.refresh
        yield Trial(method, outcome, federation.run(more) if goes_on else None)
        if method == "auto" and spec.refresh:
            yield Trial(REFRESHED, federation.run(Orders(refresh=True)))
        federation.remove()
