"""Fetching a job's model at the site, and scoring with it."""

import asyncio
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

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
from rescind.commands.silo import local_state
from rescind.commands.silo.jobs import JobArgument
from rescind.output.terminal import errors_explained, note, say
from rescind_core.errors import InputError, RescindError

if TYPE_CHECKING:
    from rescind_learning.bundle.files import Contents
    from rescind_learning.bundle.model import Bundle
    from rescind_silo.local.held_model import HeldModel
    from rescind_silo.storage.state_dir import StateDir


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
    from rescind_silo.storage.model_copies import ModelCopies

    with errors_explained():
        state_dir, out = local_state.administrator(folder).state_dir, out.resolve()
        digest = digest_of(state_dir, job)
        if out.suffix.lower() == ".zip" or (
            out.exists() and not ModelCopies(state_dir, digest).is_ours(out)
        ):
            raise InputError(
                f"{out} is a file, or a folder with another model.",
                "Give --out a new folder, in which the agent can replace the model.",
            )
        if obstacle := _update(state_dir, digest, job, out):
            raise obstacle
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
    from rescind_learning.bundle.files import paths_of
    from rescind_silo.storage.model_copies import ModelCopies

    with errors_explained():
        state_dir = local_state.administrator(folder).state_dir
        digest = digest_of(state_dir, job)
        protected = paths_of(ModelCopies(state_dir, digest).own)
        if personalised:
            bundle = _personalised(state_dir, digest, job, file, reasons)
            protected.append(state_dir.registration(state_dir.job(digest).dataset).path)
        else:
            bundle = served(state_dir, digest, job).bundle
        predict_file(
            bundle,
            file,
            out,
            keep=keep,
            threshold=threshold,
            reasons=reasons or 0,
            protected=protected,
        )


def _personalised(
    state_dir: "StateDir", digest: str, job: str, file: Path, reasons: int | None
) -> "Bundle":
    from rescind_learning.local.serving import NOT_PRIVATE, require_no_reasons
    from rescind_silo.local import personalising

    require_no_reasons(reasons)
    file.stat()  # So that a mistyped path is told before the training.
    bundle = personalising.personalised(state_dir, digest, lambda: served(state_dir, digest, job))
    note(NOT_PRIVATE)
    return bundle


def served(state_dir: "StateDir", digest: str, job: str) -> "HeldModel":
    """Return a job's signed current model. If it cannot be fetched now, an earlier copy will do."""
    from rescind_learning.bundle.files import read_model
    from rescind_silo.client.rpc import CallError
    from rescind_silo.local.held_model import signed_copy
    from rescind_silo.storage.model_copies import ModelCopies

    if state_dir.connection().address is None:
        return signed_copy(state_dir, digest, _of_the_simulation(state_dir, digest, job))
    copies = ModelCopies(state_dir, digest)
    try:
        obstacle = _update(state_dir, digest, job)
    except CallError as error:
        if error.denied or error.has_remedy:
            raise
        obstacle = error
    with state_dir.journal.open():
        if obstacle and not copies.weights_in(copies.own):
            raise obstacle
        contents = read_model(copies.own)
    if obstacle:
        note(f"Note: this uses the copy that was fetched earlier. {obstacle.cause}")
    return signed_copy(state_dir, digest, contents)


def _of_the_simulation(state_dir: "StateDir", digest: str, job: str) -> "Contents":
    """Return the model that a simulation left beside its silos, which have nobody to ask."""
    from rescind_crypto.identity import PublicIdentity
    from rescind_learning.bundle.files import read_model
    from rescind_silo.client.served_model import is_erased
    from rescind_silo.storage.model_copies import job_of

    folder = state_dir.folder.resolve().parent.parent / "model"
    if job_of(folder) == digest:
        signer = PublicIdentity(state_dir.settings().coordinator or "").fingerprint
        contents = read_model(folder, signer=signer)
        with state_dir.journal.open() as ledger:
            if not is_erased(ledger, digest, contents.encoding.weights):
                return contents
    raise InputError(
        f"This silo belongs to a simulation, and {folder} has no model of {job} for it.",
        "Run `rescind simulate` again. A silo that was erased from the job gets no model.",
    )


def digest_of(state_dir: "StateDir", job: str) -> str:
    if (digest := local_state.approved_job(state_dir, job)) is None:
        raise InputError(
            f"{state_dir.name} has approved no job named {job!r}.",
            "`rescind silo status` lists its jobs.",
        )
    return digest


def _update(
    state_dir: "StateDir", digest: str, job: str, wanted: Path | None = None
) -> RescindError | None:
    """Bring the silo's copies up to date. Return why that must wait, and raise if it never can."""
    from rescind_proto import pb
    from rescind_silo.client import rpc, served_model

    async def fetch() -> pb.ServedModel:
        async with rpc.calling(state_dir.connection()) as stub:
            await rpc.sync_ledger(state_dir, stub)
            return await served_model.update(state_dir, stub, digest, wanted)

    served = asyncio.run(fetch())
    if served.obstacle:
        return RescindError(served.obstacle, "Try again in a while, or ask the operator.")
    if not served.digest:
        raise RescindError(
            f"{job} has no model: it has ended or was withdrawn, or this silo has left it.",
            "`rescind silo status` lists the other jobs.",
        )
    return None
