"""Whether a copy of a model is still the one in service, for `rescind silo status`."""

from collections.abc import Collection
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Literal, NamedTuple

from rescind_core.errors import InputError, RescindError
from rescind_crypto.identity import PublicIdentity
from rescind_learning.bundle.files import LINEAGE, read_model
from rescind_proto import pb
from rescind_silo.client import rpc, served_model
from rescind_silo.storage.model_copies import ModelCopies, job_in
from rescind_silo.storage.state_dir import StateDir


class CopyStatus(NamedTuple):
    path: str
    job: str
    state: Literal["current", "outdated", "destroyed", "unknown"]
    detail: str


async def of_copies(state_dir: StateDir, given: Path | None) -> list[CopyStatus]:
    """Return the status of the given model, if any, and of each copy that this silo has fetched."""
    with state_dir.journal.open() as ledger:
        names = {digest: approval.job for digest, approval in ledger.approvals.items()}
    found: list[tuple[Path, str, str | None]] = (
        [_identified(state_dir, given, names)] if given else []
    )
    for job in names:
        copies = ModelCopies(state_dir, job)
        listed = (folder for folder in copies.listed if copies.is_ours(folder))
        found += [(f, job, copies.weights_in(f)) for f in listed if f != given]
    served: dict[str, pb.ServedModel] = {}
    for job in {job for _, job, weights in found if weights}:
        with suppress(RescindError):
            async with rpc.calling(state_dir.connection()) as stub:
                served[job] = await served_model.find(stub, job)
    with state_dir.journal.open() as ledger:
        return [
            _status(
                path,
                names[job],
                weights,
                served_model.is_erased(ledger, job, weights or ""),
                served.get(job),
            )
            for path, job, weights in found
        ]


def _identified(state_dir: StateDir, model: Path, jobs: Collection[str]) -> tuple[Path, str, str]:
    signer = PublicIdentity(state_dir.settings().coordinator or "").fingerprint
    contents = read_model(model, signer=signer)
    if (job := job_in(contents.files.get(LINEAGE, b""))) is None or job not in jobs:
        raise InputError(
            f"The model in {model} is of no job that {state_dir.name} has approved.",
            "Ask the operator whether it is current.",
        )
    return model, job, contents.encoding.weights


def _status(
    path: Path, job: str, weights: str | None, is_erased: bool, served: pb.ServedModel | None
) -> CopyStatus:
    status = partial(CopyStatus, str(path), job)
    if weights is None:
        return status(
            "destroyed", "" if is_erased else "A running agent puts the next model there."
        )
    if is_erased or (served is not None and served.digest != weights):
        return status(
            "outdated", "Stop using it. Delete it, or replace it with `rescind silo model`."
        )
    if served is None:
        return status("unknown", "This silo knows no newer model, and cannot ask the coordinator.")
    if served.obstacle:
        return status("unknown", served.obstacle)
    return status("current", "")
