"""The grid of models, scenarios and seeds, and the results of each cell."""

import logging
import tempfile
from contextlib import redirect_stderr
from io import StringIO
from pathlib import Path
from typing import NamedTuple

import torch

from benchmarks.erasure import membership, traces
from benchmarks.erasure.federation import Federation, Outcome
from benchmarks.erasure.scenarios import SCENARIOS, Scenario, backdoor
from benchmarks.erasure.trials import CONTROLS, DISTILLED, job, trials
from rescind.targets import Orders, Person

SEEDS, SHADOWS = 3, 10
BY_LOSS = ("fedquit", "scrub", "bad-teacher")
METHODS = {
    "class": ("auto", *BY_LOSS, "retrain"),
    "silo": ("auto", "subtract", DISTILLED, "fused", *BY_LOSS, "retrain"),
    "persons": ("auto", "fused", *BY_LOSS, "retrain"),
}


class Cell(NamedTuple):
    model: str
    scenario: str
    private: bool
    seed: int


def cells() -> list[Cell]:
    """Return every cell, the slowest first, so that both processes end at about the same time."""
    grid = [
        *(("cnn", name, 0) for name in ("class", "backdoor")),
        *(("mlp", name, seed) for name in SCENARIOS for seed in range(SEEDS)),
        *(("mlp", "persons", shadow) for shadow in range(SHADOWS)),
        *(("mlp", "one person", seed) for seed in range(SEEDS)),
        *(("logistic", name, 0) for name in ("class", "backdoor")),
    ]
    return [
        Cell(model, name, private, seed) for model, name, seed in grid for private in (True, False)
    ]


def rows_of(cell: Cell) -> list[dict[str, object]]:
    torch.set_num_threads(1)
    logging.disable(logging.ERROR)  # Silos are absent on purpose.
    with redirect_stderr(StringIO()):  # The notes of a simulation.
        rows = _sisa_cost(cell) if cell.scenario == "one person" else _trials(cell)
    return [cell._asdict() | row for row in rows]


def _trials(cell: Cell) -> list[dict[str, object]]:
    persons, options = cell.scenario == "persons", {}
    if persons:  # With a holdout, a fifth of the canaries would never be trained on.
        scenario, options = membership.persons(cell.seed), {"holdout": 0}
    else:
        scenario = SCENARIOS[cell.scenario](cell.seed)
    methods = METHODS.get(cell.scenario, METHODS["silo"])
    if cell.private:  # Leave out the method that auto picks anyway.
        methods = tuple(m for m in methods if m != ("fused" if persons else "subtract"))
    elif persons:
        methods = tuple(m for m in methods if m != "retrain")
    if cell.model == "cnn":
        methods = ("auto",)
    elif cell.model == "logistic":
        scenario, methods = scenario.halved(), ("auto", "newton")

    runs = [
        *trials(job(cell.model, private=cell.private, **options), scenario, (*CONTROLS, *methods))
    ]
    if persons:
        runs += trials(
            job(cell.model, private=cell.private, method="sisa", **options), scenario, ["sisa"]
        )
    rows = []
    for trial in runs:
        outcome, later, certificate = trial.outcome, trial.later, trial.outcome.certificate
        retained, forgotten = scenario.figures(outcome.model)
        checked = certificate and certificate.check.forgotten_after
        rows.append(
            {
                "method": trial.method,
                "ran": certificate and certificate.method,
                "retained": retained,
                "forgotten": forgotten,
                "repair_alone": checked and checked.value,
                "later": later and scenario.figures(later.model)[1],
                "seconds": outcome.seconds,
                "upload": outcome.upload,
                "epsilon": outcome.epsilon,
                "scores": membership.scores(outcome.model) if persons else None,
                **(_traces(scenario, outcome) if cell.scenario == "class" else {}),
            }
        )
    return rows


def _traces(scenario: Scenario, outcome: Outcome) -> dict[str, float]:
    images, erased = scenario.retained + scenario.forgotten, int(scenario.forgotten.y[0])
    return traces.found(outcome.model, outcome.seed, erased, images.inputs(), images.y)


def _sisa_cost(cell: Cell) -> list[dict[str, object]]:
    """Compare SISA's worst case, a person in a first slice, with retraining all five shards."""
    scenario, spec = backdoor(cell.seed), job(cell.model, private=cell.private, method="sisa")
    silos, rows = scenario.remaining, []
    with tempfile.TemporaryDirectory() as scratch:
        original = Federation(Path(scratch), spec, silos)
        original.run(Orders())
        person = Person(silo="a", id=original.person_of_a_first_slice("a", silos["a"]))
        for method in ("sisa", "retrain"):
            outcome = original.fork(method, silos).run(Orders(erase=[person], method=method))
            retained, _ = scenario.figures(outcome.model)
            rows.append(
                {
                    "method": method,
                    "retained": retained,
                    "seconds": outcome.seconds,
                    "upload": outcome.upload,
                }
            )
    return rows
