"""What a site measures by itself: whether joining helps it, and whether an erasure shows."""

import typer

from rescind.commands.options import SILO_DIR, StateOption
from rescind.commands.silo.calling import JobArgument, opened
from rescind.output.terminal import JsonOption, errors_explained, say, say_json


def compare(job: JobArgument, as_json: JsonOption = False, folder: StateOption = SILO_DIR) -> None:
    """Show whether joining a job helps this site.

    On the site's own holdout, it scores the federated model, a model trained on the site's rows
    alone, and the federated model personalised on them. It spends no budget, and no figure leaves
    the site. `rescind silo predict --personalised` uses the third model.
    """
    with errors_explained(as_json=as_json):
        found = opened(folder).compare(job)
    if as_json:
        about = {"job": found.job, "silo": found.silo, "private": False}
        say_json(about | found.figures.model_dump(mode="json"))
    else:
        say(str(found))


def membership(
    job: JobArgument, as_json: JsonOption = False, folder: StateOption = SILO_DIR
) -> None:
    """Test whether a job's model still gives away the persons whom this silo erased.

    It compares how the model fits their rows with how it fits the site's holdout, before and after
    the erasure. Persons who were filed together are tested together. Run it before you delete their
    rows. It spends no budget, and the result stays at the site. The exit status is 1 if a test
    fails.
    """
    with errors_explained(as_json=as_json):
        found = opened(folder).membership(job)
    if as_json:
        about = {"job": found.job, "silo": found.silo, "private": False}
        tests = [one.model_dump(mode="json") for one in found.tests]
        say_json(about | {"false_alarm_rate": found.false_alarm_rate, "tests": tests})
    else:
        say(str(found))
    if found.failed:
        raise typer.Exit(1)
