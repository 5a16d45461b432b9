"""The silo's check that an exact erasure starts from weights that never saw the erased data."""

from collections.abc import Sequence

from rescind_core.errors import ProtocolError
from rescind_crypto.hashing import content_digest
from rescind_learning.job.task_params import TaskParams
from rescind_learning.models.seeding import starting_weights
from rescind_ledger.accounting.state import LedgerState
from rescind_ledger.entries.silo import Request, Requested, SliceCheckpoint
from rescind_proto import pb
from rescind_silo.refusal import RefusalError
from rescind_silo.rules.task import Assignment
from rescind_silo.storage.state_dir import StateDir


def checked_slice_checkpoint(
    assignment: Assignment,
    params: TaskParams,
    requests: Sequence[Request],
    state_dir: StateDir,
    ledger: LedgerState,
) -> SliceCheckpoint | None:
    """Return the checkpoint for the ledger if this round starts a slice, after checking it."""
    job, sharded = params.job, params.job.spec.erasure.sharded
    shard, slice = params.shard, params.opened_slice(in_a_run=assignment.erasure is not None)
    if slice is None:
        return None
    if assignment.task.control.mean:
        raise ProtocolError("a fresh start has no control from earlier rounds")
    if slice == 0:
        seed = bytes.fromhex(job.seed or "") if sharded else assignment.run
        first = starting_weights(
            job.spec.model, job.spec.data, state_dir.models.files(job), seed, shard
        )
        if assignment.task.model != content_digest(state_dir.models.layout(job).serialise(first)):
            raise ProtocolError("the first weights are not those of the seed")
    elif not assignment.is_a_refresh and (shard, slice) == _first_place_in(
        shard, requests, assignment.job_digest
    ):
        recorded = ledger.slice_checkpoints.get((assignment.job_digest, shard, slice))
        if assignment.task.model != recorded:
            raise RefusalError(pb.UNKNOWN_START)
    return SliceCheckpoint(shard=shard, slice=slice, weights=assignment.task.model)


def _first_place_in(shard: int, requests: Sequence[Request], job: str) -> tuple[int, int] | None:
    """Return the shard and slice from which erasing these persons retrains.

    None if they have no place in this shard, or if a request is not for a person.
    """
    if not all(isinstance(r, Requested) and r.scope == "person" for r in requests):
        return None
    places = (
        r.places.get(job) for r in requests if isinstance(r, Requested) and r.method != "retrain"
    )
    return min((place for place in places if place and place[0] == shard), default=None)
