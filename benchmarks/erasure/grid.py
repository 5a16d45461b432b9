"""The grid of models, scenarios and seeds, and the results of each cell."""

import json
import logging
import tempfile
from collections.abc import Iterator
from contextlib import redirect_stderr
from io import StringIO
from pathlib import Path
from typing import NamedTuple

import torch

from benchmarks.erasure import membership, timing, traces
from benchmarks.erasure.federation import Federation, Outcome
from benchmarks.erasure.relearning import Relearning
from benchmarks.erasure.scenarios import Scenario, accuracy, class_and_silo, shifted_labels
from benchmarks.erasure.trials import DISTILLED, FURTHER, NOTHING, RETRAINING, Trial, job, trials
from rescind.targets import Orders, Person
from rescind_coordinator.planning.defaults import defaults_for

SEEDS, SHADOWS = 3, 6
BY_LOSS = ("fedquit", "scrub", "bad-teacher")
METHODS = {
    "class": ("auto", *BY_LOSS, "retrain"),
    "silo": ("auto", "subtract", DISTILLED, "fused", *BY_LOSS, "retrain"),
    "shifted labels": ("auto", "subtract"),
    "persons": ("auto", "fused", *BY_LOSS, "retrain"),
}
"""By scenario: the methods that are tried on the MLP."""

Row = dict[str, object]


class Cell(NamedTuple):
    """One training, and all that is tried on it."""

    model: str
    scenarios: str
    private: bool
    seed: int


def cells() -> list[Cell]:
    """Return every cell, the most important first."""
    grid = [
        *(("mlp", "class-and-silo", seed) for seed in range(SEEDS)),
        *(("cnn", "class-and-silo", seed) for seed in range(2)),
        ("scattering", "class-and-silo", 0),
        *(("mlp", "refresh", seed) for seed in range(SEEDS)),
        *(
            (m, "persons", shadow)
            for m in ("mlp", "cnn", "scattering")
            for shadow in range(SHADOWS)
        ),
        ("mlp", "one-person", 0),
        ("mlp", "shifted-labels", 0),
        ("logistic", "class-and-silo", 0),
    ]
    return [
        Cell(model, scenarios, private, seed)
        for model, scenarios, seed in grid
        for private in (True, False)
        if private or scenarios != "refresh"  # Without DP, a refresh is the same as `retrain`.
    ]


def save(cell: Cell, path: Path) -> None:
    """Run the cell, and write its rows to a file, whole or not at all."""
    torch.set_num_threads(1)
    logging.disable(logging.ERROR)  # Silos are absent on purpose.
    with (
        redirect_stderr(StringIO()),  # The notes of a simulation.
        timing.leaving_out_the_inputs(),
        tempfile.TemporaryDirectory() as scratch,
    ):
        run = _sisa_cost if cell.scenarios == "one-person" else _trials
        rows = [cell._asdict() | row for row in run(cell, Path(scratch))]
    path.with_suffix(".part").write_text(json.dumps(rows))
    path.with_suffix(".part").replace(path)


def _scenarios(cell: Cell) -> list[Scenario]:
    if cell.scenarios == "persons":
        return [membership.persons(cell.seed)]
    if cell.scenarios == "shifted-labels":
        return [shifted_labels(cell.seed)]
    both = class_and_silo(cell.seed)
    return [scenario.halved() for scenario in both] if cell.model == "logistic" else both


def _methods(cell: Cell, scenario: str) -> list[str]:
    """Return the controls and the methods. None is named if `auto` is sure to pick it."""
    if scenario == "persons":  # Without DP, auto retrains, and so is its own control.
        same = "fused" if cell.private else "retrain"
        methods = METHODS[scenario] if cell.model == "mlp" else ("auto",)
        return [method for method in methods if method != same]
    methods = (RETRAINING, "auto", "subtract")
    if cell.model == "logistic":
        methods += ("newton",)
    elif cell.model == "mlp" and cell.scenarios != "refresh":
        methods = (FURTHER, RETRAINING, *METHODS[scenario])
    return [m for m in methods if m != "subtract" or not (cell.private or scenario == "class")]


def _trials(cell: Cell, folder: Path) -> Iterator[Row]:
    scenarios = _scenarios(cell)
    spec = job(
        cell.model,
        private=cell.private,
        refresh=cell.scenarios == "refresh",
        # With a holdout, a fifth of the canaries would never be trained on.
        holdout=0 if cell.scenarios == "persons" else 0.2,
    )
    original = Federation(folder, spec, scenarios[0].silos)
    trained = original.run(Orders())
    for scenario in scenarios:
        tried = trials(original, scenario, _methods(cell, scenario.name))
        for trial in (Trial(NOTHING, trained), *tried):
            row = _row(trial, scenario)
            if trial.later:
                row["later"] = accuracy(trial.later.model, scenario.probes["backdoor"])
            if scenario.name == "persons":
                row["scores"] = membership.scores(trial.outcome.model)
            if scenario.name == "class":
                row |= _left_of_the_class(cell, scenario, trained, trial.outcome)
            if spec.refresh:
                row["scenario"] = f"{scenario.name}, with refreshes"
            yield row


def _row(trial: Trial, scenario: Scenario) -> Row:
    outcome, certificate = trial.outcome, trial.outcome.certificate
    return {
        "scenario": scenario.name,
        "method": trial.method,
        "ran": certificate and certificate.method,
        "guarantee": certificate and certificate.guarantee,
        "rounds": certificate and certificate.repair and certificate.repair.rounds,
        **scenario.figures(outcome.model),
        "seconds": outcome.seconds,
        "upload": outcome.upload,
        "epsilon": outcome.epsilon,
    }


def _left_of_the_class(cell: Cell, scenario: Scenario, trained: Outcome, outcome: Outcome) -> Row:
    own, model = scenario.probes["class"], outcome.model
    test, erased = scenario.retained + own, int(own.y[0])
    test = test[test.person.argsort()]
    # The default is for large batches, with momentum.
    rate = defaults_for(job(cell.model, private=False)).training.learning_rate / 4
    relearning = Relearning(
        trained.model, erased, public=scenario.public, test=test, learning_rate=rate
    )
    row: Row = {"relearning": relearning.steps(model)}
    if outcome.unclosed is not None:
        said = model.network.logits(outcome.unclosed, own.inputs()).argmax(dim=1).numpy()
        row["unclosed"] = float((said == erased).mean())
    return row | traces.found(model, outcome.seed, erased, test.inputs(), test.y)


def _sisa_cost(cell: Cell, folder: Path) -> Iterator[Row]:
    """Compare SISA's worst case, a person in a first slice, with retraining all five shards."""
    _, scenario = class_and_silo(cell.seed)
    silos = scenario.remaining
    original = Federation(folder, job(cell.model, private=cell.private, method="sisa"), silos)
    original.run(Orders())
    person = Person(silo="a", id=original.person_of_a_first_slice("a", silos["a"]))
    for method in ("sisa", "retrain"):
        outcome = original.fork(method, silos).run(Orders(erase=[person], method=method))
        row = _row(Trial(method, outcome), scenario) | {"scenario": "one person"}
        yield {key: value for key, value in row.items() if key not in scenario.probes}
