"""`rescind demo`."""

import tempfile
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from rescind.simulation import launcher
from rescind.terminal import JsonOption, errors_explained, note, say, say_json

_INTRODUCTION = """\
Four hospitals train one model on scikit-learn's breast-cancer patients (Wolberg, Street and
Mangasarian), and then one patient asks to be erased. The feature ranges in the job are the lowest
and highest values of that public dataset. With private data, take them from what is known
beforehand, and never from the data.
"""


def demo(
    folder: Annotated[
        Path | None, typer.Option("--dir", metavar="DIR", help="Keep data, model and audit here.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Train across four hospitals and erase a patient. It needs no download."""
    note(_INTRODUCTION)
    launcher.warm_up()
    from rescind import hospitals, summary
    from rescind.simulation.run import run
    from rescind.simulation.targets import Orders

    with errors_explained(as_json=as_json), ExitStack() as stack:
        place = folder or Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="rescind-")))
        scenario = hospitals.prepare(place / "demo-data")
        audit = run(scenario.spec, scenario.files, place, Orders(erase=[scenario.patient]))
        accuracy = hospitals.accuracy(place / "model", scenario.unseen)

    if as_json:
        say_json(summary.as_json(audit) | {"accuracy": accuracy})
        return
    summary.show(audit)
    say(f"\nAccuracy after the erasure: {accuracy:.3f}, on {hospitals.UNSEEN} unseen patients")
    if folder:
        say(f"Check the ledgers and the certificate with: rescind verify {folder / 'audit'}")
    else:
        say("To keep the model, the ledgers and the certificate: rescind demo --dir DIR")
