"""`rescind demo`."""

import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from rescind.output.terminal import (
    JsonOption,
    errors_explained,
    note,
    say,
    say_json,
    say_paragraph,
    say_table,
)
from rescind.simulation import launcher

_INTRODUCTION = """\
Four hospitals train one model on the Wisconsin breast-cancer patients (Wolberg, Street and
Mangasarian), and then one patient asks to be erased. FUSED repairs the model at once, and a refresh
makes the erasure exact. The feature ranges in the job are the lowest and highest values of that
public dataset. With private data, take them from what is known beforehand, and never from the data.
"""
_CONSOLE_HINT = (
    "Each hospital's privacy budget is raised to ε = {cap}, and its simulated administrator "
    "approves every job and proposal that fits. To try another job, submit {job} under a new "
    "name, for the dataset breast-cancer. Ctrl-C ends it."
)


def demo(
    folder: Annotated[
        Path | None,
        typer.Option(
            "--dir",
            metavar="DIR",
            help="Keep the data, the model and the compliance export in this folder. By default "
            "they are deleted at the end.",
        ),
    ] = None,
    console: Annotated[
        bool,
        typer.Option(
            "--console",
            help="Afterwards, keep the federation running, and print a login for its web console.",
        ),
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """Train across four hospitals, erase a patient, and refresh the model.

    It runs a whole federation on this machine, on public breast-cancer data that comes with
    Rescind. It downloads nothing.
    """
    note(_INTRODUCTION)
    launcher.collect_less_garbage()
    launcher.warm_up()
    from rescind.output import summary
    from rescind.simulation import hospitals
    from rescind.simulation.console import CAP, Login, keep_running
    from rescind.simulation.run import run
    from rescind.targets import Orders

    def ready(login: Login) -> None:
        if as_json:
            say_json(result | {"console": login._asdict()})
        else:
            say(f"\nThe console is at {login.url}")
            say_table(("name", login.name), ("password", login.password))
            say_paragraph(_CONSOLE_HINT.format(cap=CAP, job=place / "demo-data" / "job.yaml"))
        sys.stdout.flush()

    result: dict[str, object] = {}
    with errors_explained(as_json=as_json), ExitStack() as stack:
        place = folder or Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="rescind-")))
        scenario = hospitals.prepare(place / "demo-data")
        if not (console and (place / "audit").exists()):
            orders = Orders(erase=[scenario.patient], refresh=scenario.spec.refresh is not None)
            audit = run(scenario.spec, scenario.files, place, orders)
            accuracy = hospitals.accuracy(place / "model", scenario.unseen)
            result = summary.as_json(audit) | {"accuracy": accuracy}
            if not as_json:
                summary.show(audit, with_superseded=True)
                say(
                    f"\nAccuracy after the erasure: {accuracy:.3f}, on {hospitals.UNSEEN} "
                    "unseen patients"
                )
        if console:
            keep_running(place, scenario.files, ready)
        elif as_json:
            say_json(result)
        elif folder:
            say(f"Check the ledgers and the certificate with: rescind verify {folder / 'audit'}")
        else:
            say("To keep the model, the ledgers and the certificate: rescind demo --dir DIR")
            say("To see it all in a browser: rescind demo --console")
