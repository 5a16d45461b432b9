"""Fetching a job's model at the site, and scoring with it."""

from pathlib import Path
from typing import Annotated

import typer

from rescind.commands.options import SILO_DIR, StateOption
from rescind.commands.predict import (
    FileArgument,
    KeepOption,
    PredictionsOption,
    ReasonsOption,
    ThresholdOption,
    predict_file,
)
from rescind.commands.silo.calling import JobArgument, opened
from rescind.output.terminal import errors_explained, say


def model(
    job: JobArgument,
    out: Annotated[
        Path,
        typer.Option(
            metavar="DIR", help="A new folder for the model, or one with an earlier copy of it."
        ),
    ],
    folder: StateOption = SILO_DIR,
) -> None:
    """Fetch a job's signed current model into a folder.

    The agent keeps that copy current: it destroys it with the next erasure or refresh, and puts the
    new model in its place. It must be able to write there. The coordinator logs the download.
    """
    with errors_explained():
        out = opened(folder).model(job, out)
    say(f"Wrote {out}. The agent replaces it after each erasure and refresh.")
    say("It cannot reach a copy that you make of it. `rescind silo status --model` checks one.")


def predict(
    job: JobArgument,
    file: FileArgument,
    out: PredictionsOption,
    keep: KeepOption = None,
    threshold: ThresholdOption = None,
    reasons: ReasonsOption = None,
    personalised: Annotated[
        bool,
        typer.Option(
            "--personalised",
            help="Use the model personalised on this site's rows, which is not private. It is "
            "trained anew each time, and never stored.",
        ),
    ] = False,
    folder: StateOption = SILO_DIR,
) -> None:
    """Predict each row of a file with a job's current model.

    It fetches the model if this silo lacks it. No row and no prediction leaves the site.
    """
    with errors_explained():
        silo = opened(folder)
        if personalised:  # So that these mistakes are told before the training.
            from rescind_learning.local.serving import require_no_reasons

            require_no_reasons(reasons)
            file.stat()
        predict_file(
            silo.load(job, personalised=personalised),
            file,
            out,
            keep=keep,
            threshold=threshold,
            reasons=reasons or 0,
            protected=silo.files_of(job),
        )
