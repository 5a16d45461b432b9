"""Train one model, and try each control and each method on a copy of it."""

import tempfile
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from benchmarks.erasure.federation import Federation, Outcome
from benchmarks.erasure.scenarios import Scenario
from rescind.targets import Orders
from rescind_learning.spec.job_file import Spec

MORE_ROUNDS = 5
NOTHING, FURTHER, RETRAINING = CONTROLS = ("nothing", "further training", "retraining")
DISTILLED = "subtract, distil"
MODELS = {
    "mlp": {"kind": "mlp", "hidden": [64]},
    "cnn": {"kind": "cnn"},
    "logistic": {"kind": "logistic"},
}


@dataclass(frozen=True)
class Trial:
    method: str
    outcome: Outcome
    later: Outcome | None
    """The outcome after five more ordinary rounds, without the erased data."""


def job(
    model: str, *, private: bool, holdout: float = 0.2, rounds: int = 20, **erasure: object
) -> Spec:
    side = 14 if model == "logistic" else 28  # So that its Hessian is within the limit.
    spare = {} if erasure else {"spare_rounds": 2 * MORE_ROUNDS}
    # Without privacy, the default step makes the MLP's accuracy swing from round to round.
    step = {"learning_rate": 0.4} if model == "mlp" and not private else {}
    return Spec(
        name="fashion",
        data={
            "person": "person",
            "image": {"shape": [1, side, side]},
            "label": {"classes": list(range(10))},
            "holdout": holdout,
        },
        model=MODELS[model],
        training={"rounds": rounds, **spare, **step},
        privacy={"epsilon": 4} if private else "none",
        erasure=erasure,
    )


def trials(spec: Spec, scenario: Scenario, methods: Collection[str]) -> Iterator[Trial]:
    def more(federation: Federation, times: int = 1, **options: object) -> Outcome | None:
        if spec.erasure.sharded:
            return None
        return federation.run(
            Orders(train_to=spec.training.rounds + times * MORE_ROUNDS), **options
        )

    with tempfile.TemporaryDirectory() as scratch:
        original = Federation(Path(scratch, "original"), spec, scenario.silos)
        trained = original.run(Orders())
        if NOTHING in methods:
            # The rows are deleted, or the erased silo switches off, and training goes on.
            absent = scenario.silos.keys() - scenario.remaining.keys()
            going_on = original.fork(FURTHER, scenario.silos | scenario.remaining)
            further = more(going_on, absent=absent)
            yield Trial(NOTHING, trained, further)
            yield Trial(FURTHER, further, more(going_on, 2, absent=absent))
            anew = Federation(Path(scratch, "anew"), spec, scenario.remaining)
            yield Trial(RETRAINING, anew.run(Orders()), more(anew))
        for method in (method for method in methods if method not in CONTROLS):
            fork = original.fork(method, scenario.silos)
            named = None if method in ("auto", DISTILLED) else method
            public = scenario.public if method == DISTILLED else None
            outcome = fork.run(Orders(erase=scenario.targets, method=named), public=public)
            if named and outcome.certificate.method != named:
                raise SystemExit(f"{outcome.certificate.method} ran in the place of {named}.")
            yield Trial(method, outcome, more(fork))
