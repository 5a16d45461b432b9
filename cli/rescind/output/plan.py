"""A job's plan, as tables."""

from collections.abc import Iterator, Sequence

from rescind_coordinator.planning.estimate import Forecast, Refreshes, Training
from rescind_learning.spec.job_file import Spec
from rescind_ledger.figures.table import Table

_ABOUT_THE_SPLIT = (
    "Each person is in the training set or in the holdout, never in both, so each of the two has "
    "the job's whole budget. A share is the part of that budget that one use takes. 'ε alone' is "
    "what that use would cost by itself. Do not add up that column: uses are combined by Rényi "
    "DP, and together they stay within the job's ε."
)


def plan_tables(found: Forecast, spec: Spec, silos: int) -> Iterator[Table]:
    key = f"model{'.pretrained' * (not spec.model.name)}.sha256:"
    yield _facts(
        f"{spec.name}: {silos} silos, of which secure aggregation needs at least {found.threshold}",
        [(key, found.pretrained_sha256)] if found.pretrained_sha256 else [],
    )
    yield _budget(found)
    if found.training:
        yield from _training(found.training, found)
        if found.refresh:
            yield _refreshes(found.refresh)
        yield from _erasure_and_bytes(found)


def _facts(title: str, rows: Sequence[Sequence[str]] = (), notes: Sequence[str] = ()) -> Table:
    return Table(title=title, header=(), rows=rows, notes=notes)


def _budget(found: Forecast) -> Table:
    if found.epsilon is None:
        return _facts("Privacy: none, so nothing limits what the model reveals of a person")
    return Table(
        title=f"Privacy: ε = {found.epsilon:g} at δ = {found.delta:g}, with {found.noise} noise",
        header=("for", "persons", "share", "ε alone", "noise multiplier"),
        rows=[
            (p.purpose, p.cohort, f"{p.share:.1%}", f"{p.epsilon:.2f}", f"{p.noise_multiplier:g}")
            for p in found.split
        ],
        notes=[_ABOUT_THE_SPLIT, *filter(None, [found.assumption])],
    )


def _training(training: Training, found: Forecast) -> Iterator[Table]:
    slow = (
        "Opacus cannot get this model's per-example gradients from a batch, so it runs on one "
        "example at a time, which is slow."
    )
    rows = [
        ("rounds", f"{training.rounds}, with {training.silos_per_round} silos in each"),
        ("steps a round", f"{training.steps}, on {training.sample_rate:.3g} of the persons each"),
        ("clip norm", f"{training.clip_norm:.3g}"),
        ("learning rate", f"{training.learning_rate:.3g}"),
        ("noise in a weight", f"{training.noise_per_weight:.3g}, over all rounds"),
    ]
    yield _facts(f"Training: {found.weights:,} weights", rows, [slow] * training.one_at_a_time)
    if found.hopeless:
        yield _facts(
            "This job is hopeless: the noise is likely to drown what these persons can teach.",
            [("What would help:",), *((f"- {one}",) for one in found.hopeless.sentences())],
        )


def _refreshes(refresh: Refreshes) -> Table:
    if refresh.bearable > 1:
        bears = f"these sizes bear about {refresh.bearable:,} trainings with little loss."
    else:
        bears = "refreshes cost some accuracy at these sizes, even with times: 2."
    lower = "Lower refresh.times, or try" if refresh.times > 2 else "Try"
    advice = f" {lower} the job with `rescind simulate`."
    notes = [f"As a rule of thumb, {bears}{advice * (refresh.times > refresh.bearable)}"]
    if refresh.every_days is None:
        title = "none. Add `refresh` to the job to make every erasure exact within a month"
        return _facts(f"Refreshes: {title}", notes=notes)
    factor = refresh.noise_multiplier / refresh.single_noise_multiplier
    return _facts(
        f"Refreshes: every {refresh.every_days:g} days, with each person in at most "
        f"{refresh.times} trainings",
        [
            ("noise multiplier", f"{refresh.noise_multiplier:g} in each training"),
            ("in a single training", f"{refresh.single_noise_multiplier:g}, with the whole budget"),
            ("the price", f"{factor:.1f} times the noise"),
        ],
        notes,
    )


def _erasure_and_bytes(found: Forecast) -> Iterator[Table]:
    runs, moved = found.erasure_runs, found.bytes_per_round
    covered = f"{runs} for classes and silos, and {runs} for persons and restrictions"
    covered += ", after each training" * bool(found.refresh and found.refresh.every_days)
    covered = "no limit" if runs is None else covered
    yield _facts(f"Unlearning runs that the erasure reserve covers: {covered}")
    rows = [("a round of training", f"{moved.upload:,} up, {moved.download:,} down")]
    if moved.adapter_upload:
        rows.append(("a round of erasure", f"{moved.adapter_upload:,} up"))
    if moved.start:
        rows.append(("the initial weights", f"{moved.start:,} down, once"))
    yield _facts("Bytes for one silo, apart from a few kB of keys and secret shares", rows)
