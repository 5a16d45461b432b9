"""The silo's check that an exact erasure starts from weights that never saw the erased data."""

from collections.abc import Sequence

from rescind_core.errors import ProtocolError
from rescind_crypto.hashing import content_digest
from rescind_learning.job.task_params import Recipe
from rescind_learning.models.factory import starting_weights
from rescind_ledger.accounting.state import Books
from rescind_ledger.entries.silo import Opening, Request, Requested
from rescind_proto import pb
from rescind_silo.refusal import RefusalError
from rescind_silo.rules.task import Assignment
from rescind_silo.storage.state_dir import Home


def checked_opening(
    assignment: Assignment, recipe: Recipe, requests: Sequence[Request], home: Home, books: Books
) -> Opening | None:
    """Return what the ledger must record, if this round takes in a new slice."""
    job, sharded = recipe.job, recipe.job.spec.erasure.sharded
    shard, slice = recipe.shard, recipe.opened_slice(for_requests=bool(requests))
    if slice is None:
        return None
    if assignment.task.control.mean:
        raise ProtocolError("a fresh start has no control from earlier rounds")
    if slice == 0:
        seed = bytes.fromhex(job.seed or "") if sharded else assignment.run
        first = starting_weights(job.spec.model, job.spec.data, home.parts(job), seed, shard)
        if assignment.task.model != content_digest(home.outline(job).serialise(first)):
            raise ProtocolError("the first weights are not those of the seed")
    elif (shard, slice) == _first_place_in(shard, requests, assignment.job_digest):
        recorded = books.openings.get((assignment.job_digest, shard, slice))
        if assignment.task.model != recorded:
            raise RefusalError(pb.UNKNOWN_START)
    return Opening(shard=shard, slice=slice, weights=assignment.task.model)


def _first_place_in(shard: int, requests: Sequence[Request], job: str) -> tuple[int, int] | None:
    """Return where a replay of persons starts. Any other request has all start from the seed."""
    if not all(isinstance(r, Requested) and r.scope == "person" for r in requests):
        return None
    places = (
        r.places.get(job) for r in requests if isinstance(r, Requested) and r.method != "retrain"
    )
    return min((place for place in places if place and place[0] == shard), default=None)
