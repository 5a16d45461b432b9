"""Fetching a job's model at the site, and scoring with it."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from rescind.api.blocking import wait
from rescind.api.inputs import PathLike
from rescind.api.silo.base import Base, Result, as_path
from rescind_core.errors import InputError, RescindError
from rescind_core.file_errors import explaining
from rescind_crypto.identity import PublicIdentity
from rescind_learning.bundle.files import Contents, paths_of, read_model
from rescind_learning.bundle.model import Bundle
from rescind_learning.bundle.predictions import Predictions
from rescind_ledger.figures.table import Table
from rescind_proto import pb
from rescind_silo.client import rpc, served_model
from rescind_silo.local.held_model import HeldModel, signed_copy
from rescind_silo.storage.model_copies import ModelCopies, job_of

_SHOWN = 10


@dataclass(frozen=True, kw_only=True, repr=False)
class Scores(Result, Predictions):
    """Predictions, displayed without the kept columns, which may be persons' ids."""

    def tables(self) -> Iterator[Table]:
        rows = [
            (
                str(row),
                value if isinstance(value, str) else f"{value:.4g}",
                *(f"{share:.3f}" for share in self.probabilities[row]),
            )
            for row, value in enumerate(self.values[:_SHOWN])
        ]
        first = f", of which the first {_SHOWN}" * (len(self.values) > _SHOWN)
        yield Table(
            title=f"{len(self.values):,} predictions{first}",
            header=("Row", "Risk" if self.times else "Prediction", *self.classes),
            rows=rows,
            notes=[f"Note: {text}" for text in self.notes],
        )


class Models(Base):
    @explaining()
    def model(self, job: str, out: PathLike) -> Path:
        """Fetch a job's signed current model into the folder `out`, where the agent keeps it so."""
        digest, folder = self._digest(job), as_path(out).resolve()
        if folder.suffix.lower() == ".zip" or (
            folder.exists() and not ModelCopies(self._state_dir, digest).is_ours(folder)
        ):
            raise InputError(
                f"{folder} is a file, or a folder with another model.",
                "Give --out a new folder, in which the agent can replace the model.",
            )
        if obstacle := self._update(digest, job, folder):
            raise obstacle
        return folder

    @explaining()
    def load(self, job: str, *, personalised: bool = False) -> Bundle:
        """Return a job's current model, as `rescind.load` would. No erasure reaches that object.

        The `personalised` one is trained anew on this site's rows, and is not private.
        """
        digest = self._digest(job)
        if not personalised:
            return self._served(digest, job).bundle
        from rescind_learning.local.serving import NOT_PRIVATE  # They import SciPy.
        from rescind_silo.local import personalising

        made = personalising.personalised(
            self._state_dir, digest, lambda: self._served(digest, job)
        )
        self._note(NOT_PRIVATE)
        return made

    @explaining()
    def predict(
        self,
        job: str,
        rows: Any,
        *,
        keep: str | Iterable[str] = (),
        threshold: float | None = None,
        reasons: int = 0,
        personalised: bool = False,
    ) -> Scores:
        """Predict each row of a data frame, a list of dictionaries or a file, at this site."""
        if personalised:
            from rescind_learning.local.serving import require_no_reasons

            require_no_reasons(reasons)  # Before the training, not after it.
        model = self.load(job, personalised=personalised)
        return Scores(**vars(model.predict(rows, keep=keep, threshold=threshold, reasons=reasons)))

    @explaining()
    def files_of(self, job: str) -> list[Path]:
        """Return the files that a job's predictions are made from: its model and its dataset."""
        digest, datasets = self._digest(job), self._state_dir.settings().datasets
        registered = datasets.get(self._state_dir.job(digest).dataset)
        data = [registered.path] if registered else []
        return [*paths_of(ModelCopies(self._state_dir, digest).own), *data]

    def _served(self, digest: str, job: str) -> HeldModel:
        """Return a job's signed current model. If it cannot be fetched now, an earlier will do."""
        state_dir = self._state_dir
        if state_dir.connection().address is None:
            return signed_copy(state_dir, digest, self._of_the_simulation(digest, job))
        copies = ModelCopies(state_dir, digest)
        try:
            obstacle = self._update(digest, job)
        except rpc.CallError as error:
            if error.denied or error.has_remedy:
                raise
            obstacle = error
        with state_dir.journal.open():
            if obstacle and not copies.weights_in(copies.own):
                raise obstacle
            contents = read_model(copies.own)
        if obstacle:
            self._note(f"Note: this uses the copy that was fetched earlier. {obstacle.cause}")
        return signed_copy(state_dir, digest, contents)

    def _of_the_simulation(self, digest: str, job: str) -> Contents:
        """Return the model that a simulation left beside its silos, which have nobody to ask."""
        folder = self.dir.resolve().parent.parent / "model"
        if job_of(folder) == digest:
            signer = PublicIdentity(self._state_dir.settings().coordinator or "").fingerprint
            contents = read_model(folder, signer=signer)
            with self._state_dir.journal.open() as ledger:
                if not served_model.is_erased(ledger, digest, contents.encoding.weights):
                    return contents
        raise InputError(
            f"This silo belongs to a simulation, and {folder} has no model of {job} for it.",
            "Run `rescind simulate` again. A silo that was erased from the job gets no model.",
        )

    def _update(self, digest: str, job: str, wanted: Path | None = None) -> RescindError | None:
        """Bring the copies up to date. Return why that must wait, and raise if it never can."""

        async def fetch() -> pb.ServedModel:
            async with rpc.calling(self._state_dir.connection()) as stub:
                await rpc.sync_ledger(self._state_dir, stub)
                return await served_model.update(self._state_dir, stub, digest, wanted)

        served = wait(fetch())
        if served.obstacle:
            return RescindError(served.obstacle, "Try again in a while, or ask the operator.")
        if not served.digest:
            raise RescindError(
                f"{job} has no model: it has ended or was withdrawn, or this silo has left it.",
                "`rescind silo status` lists the other jobs.",
            )
        return None
