"""`rescind silo membership`: does a model still give away the persons who were erased?"""

from typing import TYPE_CHECKING

import typer

from rescind.commands.options import SILO_DIR, StateOption
from rescind.commands.silo import local_state, models
from rescind.commands.silo.jobs import JobArgument
from rescind.output.terminal import (
    JsonOption,
    errors_explained,
    say,
    say_json,
    say_paragraph,
    say_table,
)

if TYPE_CHECKING:
    from rescind_learning.local.membership import Finding
    from rescind_silo.local.membership import Result

_FITS = {"too good": "flagged: too good", "too bad": "flagged: too bad", "ordinary": "not flagged"}


def membership(
    job: JobArgument, as_json: JsonOption = False, folder: StateOption = SILO_DIR
) -> None:
    """Test whether a job's model still gives away the persons whom this silo erased.

    It compares how the model fits their rows with how it fits the site's holdout, before and after
    the erasure. Persons who were filed together are tested together. Run it before you delete their
    rows. It spends no budget, and the result stays at the site. The exit status is 1 if a test
    fails.
    """
    from rescind_learning.local.membership import FALSE_ALARMS
    from rescind_silo.local import membership
    from rescind_silo.storage.membership_findings import KEPT_FOR

    with errors_explained(as_json=as_json):
        state_dir = local_state.administrator(folder).state_dir
        digest = models.digest_of(state_dir, job)
        results = membership.results(
            state_dir, digest, lambda: models.served(state_dir, digest, job)
        )
    if as_json:
        about = {"job": state_dir.job(digest).spec.name, "silo": state_dir.name}
        tests = [one.model_dump(mode="json") for one in results]
        say_json(about | {"private": False, "false_alarm_rate": FALSE_ALARMS, "tests": tests})
    elif results:
        for result in results:
            _say(result)
        say_paragraph(
            f"The test flags persons whom a model never saw in at most {FALSE_ALARMS:.0%} of "
            "cases, if they are like the holdout's. Passing it is no proof of erasure. The result "
            "is about these persons, so keep it at the site."
        )
    else:
        say(f"{state_dir.name} has erased no person from {job} in the last {KEPT_FOR.days} days.")
    if any(result.verdict == "failed" for result in results):
        raise typer.Exit(1)


def _say(result: "Result") -> None:
    more = f" and {result.requests - 1:,} more" * (result.requests > 1)
    say(f"Request {result.request}{more}, filed on {result.filed:%Y-%m-%d}: {result.verdict}")
    say_paragraph(result.reason)
    if result.before or result.after:
        say_table(
            ("Model", "Fit", "p", "Weights"),
            _row("before", result.before),
            _row("after", result.after),
        )
    if result.after:
        left_out = (
            " The others were never trained on, have no rows in the extract, or are beyond the "
            "sample of a large batch."
        ) * (result.tested_persons < result.requests)
        say_paragraph(
            f"Persons tested: {result.tested_persons:,}, against {result.holdout_persons:,} of the "
            f"holdout.{left_out}"
        )
    say()


def _row(name: str, finding: "Finding | None") -> tuple[str, str, str, str]:
    from rescind_learning.local.membership import FALSE_ALARMS

    if finding is None:
        return name, "not tested", "", ""
    slight = ": too slight" * (finding.fit == "ordinary" and finding.p_value <= FALSE_ALARMS)
    return name, _FITS[finding.fit] + slight, f"{finding.p_value:.3f}", finding.weights[:12]
