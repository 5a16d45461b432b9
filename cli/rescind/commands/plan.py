"""`rescind plan`."""

import re
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from rescind.commands.options import PluginOption, by_silo
from rescind.output.terminal import (
    JsonOption,
    errors_explained,
    say,
    say_json,
    say_paragraph,
    say_table,
)
from rescind_core.errors import InputError

if TYPE_CHECKING:
    from rescind_coordinator.planning.estimate import Forecast, Refreshes, Training

_ABOUT_THE_SPLIT = (
    "Each person is in the training set or in the holdout, never in both, so each of the two has "
    "the job's whole budget. A share is the part of that budget that one use takes. 'ε alone' is "
    "what that use would cost by itself. Do not add up that column: uses are combined by Rényi "
    "DP, and together they stay within the job's ε."
)


def plan(
    job: Annotated[Path, typer.Argument(metavar="JOB.yaml", help="The job file.")],
    silos: Annotated[
        list[str],
        typer.Option(
            "--silo",
            metavar="NAME=PERSONS",
            help="A silo and roughly how many persons it has, as in north=1200. Repeat it for "
            "each silo.",
        ),
    ],
    plugin: PluginOption = None,
    as_json: JsonOption = False,
) -> None:
    """Preview a job's privacy budget, noise and traffic.

    It shows how the job's budget is split between training, evaluation and later erasures, how
    much noise that takes, and what refreshes add to it.
    It reads no data and needs no coordinator.
    """
    from rescind_coordinator.planning.estimate import forecast
    from rescind_learning.job.pretrained import read_pretrained
    from rescind_learning.models.plugins import read_code
    from rescind_learning.spec.loader import read_job_file

    with errors_explained(as_json=as_json):
        spec, pretrained = read_pretrained(read_job_file(job), job)
        sizes = {
            name: _size(name, text) for name, text in by_silo(silos, "PERSONS", "1200").items()
        }
        found = forecast(spec, sizes, code=read_code(spec.model, plugin), pretrained=pretrained)
    if as_json:
        say_json(found.model_dump())
        return
    say(
        f"{spec.name}: {len(sizes)} silos, of which secure aggregation needs at least "
        f"{found.threshold}"
    )
    if found.pretrained_sha256:
        say(f"model{'.pretrained' * (not spec.model.name)}.sha256: {found.pretrained_sha256}")
    _show_budget(found)
    if found.training:
        _show_training(found.training, found)
        if found.refresh:
            _show_refreshes(found.refresh)
        _show_erasure_and_bytes(found)


def _size(silo: str, text: str) -> int:
    if not re.fullmatch("[0-9]{1,8}", text) or int(text) == 0:
        raise InputError(
            f"--silo {silo}={text} gives no number of persons.",
            f"Write it in plain digits, as --silo {silo}=1200. `rescind check` counts them.",
        )
    return int(text)


def _show_budget(found: "Forecast") -> None:
    if found.epsilon is None:
        say("\nPrivacy: none, so nothing limits what the model reveals of a person")
        return
    say(f"\nPrivacy: ε = {found.epsilon:g} at δ = {found.delta:g}, with {found.noise} noise")
    say_table(
        ("for", "persons", "share", "ε alone", "noise multiplier"),
        *(
            (p.purpose, p.cohort, f"{p.share:.1%}", f"{p.epsilon:.2f}", f"{p.noise_multiplier:g}")
            for p in found.split
        ),
    )
    say_paragraph(_ABOUT_THE_SPLIT)
    if found.assumption:
        say_paragraph(found.assumption)


def _show_training(training: "Training", found: "Forecast") -> None:
    say(f"\nTraining: {found.weights:,} weights")
    say_table(
        ("rounds", f"{training.rounds}, with {training.silos_per_round} silos in each"),
        ("steps a round", f"{training.steps}, on {training.sample_rate:.3g} of the persons each"),
        ("clip norm", f"{training.clip_norm:.3g}"),
        ("learning rate", f"{training.learning_rate:.3g}"),
        ("noise in a weight", f"{training.noise_per_weight:.3g}, over all rounds"),
    )
    if training.one_at_a_time:
        say_paragraph(
            "Opacus cannot get this model's per-example gradients from a batch, so it runs on "
            "one example at a time, which is slow."
        )
    if found.hopeless:
        say("\nThis job is hopeless: the noise is likely to drown what these persons can teach.")
        say("What would help:")
        for sentence in found.hopeless.sentences():
            say_paragraph(f"- {sentence}")


def _show_refreshes(refresh: "Refreshes") -> None:
    if refresh.every_days is None:
        say(
            "\nRefreshes: none. Add `refresh` to the job to make every erasure exact within a month"
        )
    else:
        say(
            f"\nRefreshes: every {refresh.every_days:g} days, with each person in at most "
            f"{refresh.times} trainings"
        )
        factor = refresh.noise_multiplier / refresh.single_noise_multiplier
        say_table(
            ("noise multiplier", f"{refresh.noise_multiplier:g} in each training"),
            ("in a single training", f"{refresh.single_noise_multiplier:g}, with the whole budget"),
            ("the price", f"{factor:.1f} times the noise"),
        )
    if refresh.bearable > 1:
        bears = f"these sizes bear about {refresh.bearable:,} trainings with little loss."
    else:
        bears = "refreshes cost some accuracy at these sizes, even with times: 2."
    lower = "Lower refresh.times, or try" if refresh.times > 2 else "Try"
    advice = f" {lower} the job with `rescind simulate`."
    say_paragraph(f"As a rule of thumb, {bears}{advice * (refresh.times > refresh.bearable)}")


def _show_erasure_and_bytes(found: "Forecast") -> None:
    runs, moved = found.erasure_runs, found.bytes_per_round
    covered = f"{runs} for classes and silos, and {runs} for persons and restrictions"
    covered += ", after each training" * bool(found.refresh and found.refresh.every_days)
    say(
        "\nUnlearning runs that the erasure reserve covers: "
        f"{'no limit' if runs is None else covered}"
    )
    say("\nBytes for one silo, apart from a few kB of keys and secret shares")
    rows = [("a round of training", f"{moved.upload:,} up, {moved.download:,} down")]
    if moved.adapter_upload:
        rows.append(("a round of erasure", f"{moved.adapter_upload:,} up"))
    if moved.start:
        rows.append(("the initial weights", f"{moved.start:,} down, once"))
    say_table(*rows)
