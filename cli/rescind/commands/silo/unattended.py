"""What the agent does with nobody there: approving by a standing approval, and notifying."""

from typing import Annotated

import typer

from rescind.commands.options import SILO_DIR, StateOption, YesOption
from rescind.commands.silo.calling import DatasetOption, as_dict, asking, opened
from rescind.output.terminal import JsonOption, errors_explained, say, say_json
from rescind_core.errors import InputError


def standing_approval(
    like: Annotated[
        str | None,
        typer.Option(metavar="JOB", help="A job that you have approved. Its variants are covered."),
    ] = None,
    epsilon: Annotated[
        float | None,
        typer.Option(
            help="The most that the ε of all jobs approved this way on the dataset may add up to, "
            "earlier ones included."
        ),
    ] = None,
    end: Annotated[
        bool, typer.Option("--end", help="End it. The jobs that it has approved stay approved.")
    ] = False,
    dataset: DatasetOption = None,
    yes: YesOption = False,
    as_json: JsonOption = False,
    folder: StateOption = SILO_DIR,
) -> None:
    """Let the agent approve variants of a job by itself.

    A variant has the same silos, purpose, refreshes and erasure, reads no other data, and has a
    built-in model. It must fit your budget and policy. Any other job waits for you, and `rescind
    silo status` says why. Without options, it shows the standing approvals.

    Example: rescind silo standing-approval --like heart --epsilon 4
    """
    with errors_explained(as_json=as_json):
        if (like is None) != (epsilon is None) or (like is not None and (end or dataset)):
            raise InputError(
                "It is not clear what to do with the standing approval.",
                "Give --like with --epsilon to set one, for that job's dataset. Or give --end.",
            )
        silo = opened(folder)
        if like is not None and epsilon is not None:
            silo.set_standing_approval(like=like, epsilon=epsilon, confirm=asking(yes))
        elif end:
            silo.end_standing_approval(dataset)
        in_force = silo.standing_approvals()
    if as_json:
        say_json({"ok": True, "standing_approvals": list(map(as_dict, in_force))})
    elif in_force:
        say("\n\n".join(map(str, in_force)))
    else:
        say("No standing approval is in force, so every new job waits for you.")


def notify(
    command: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="PROGRAM ...",
            help="The program and its arguments. Put -- before it if it has options.",
        ),
    ] = None,
    timeout: Annotated[
        float,
        typer.Option(metavar="SECONDS", help="With a program: how long it may run for one event."),
    ] = 30,
    off: Annotated[bool, typer.Option("--off", help="Run no program any more.")] = False,
    test: Annotated[
        bool, typer.Option("--test", help="Run the program once now, with a test event.")
    ] = False,
    folder: StateOption = SILO_DIR,
) -> None:
    """Have the agent run a program when something awaits you.

    It runs once for each new job, amendment, proposal or fault, with no shell, and gets the event
    as JSON on standard input. If it fails, it is run again later. No event holds anything from a
    row. Without options, it shows the program.

    Example: rescind silo notify -- /usr/local/bin/open-ticket --queue privacy
    """
    with errors_explained():
        if off and (command or test):
            raise InputError("--off takes no program, and no --test.", "Give --off alone.")
        silo = opened(folder)
        if command or off:
            silo.set_notify_command(command or None, timeout=timeout)
        if test:
            silo.test_notify_command()
        found = silo.notify_command()
    if found:
        say(str(found))
    else:
        say("The agent runs no program when something awaits you.")
    if test:
        say("It took the test event, and ended with status 0.")
