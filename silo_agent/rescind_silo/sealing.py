"""The silo's part of sealing an erasure: merge, destroy, and sign that it did."""

import re

from rescind_crypto.errors import ProtocolError
from rescind_learning.adapter import Adapter
from rescind_learning.checkpoints import Checkpoints
from rescind_learning.job import Job
from rescind_learning.models import outline
from rescind_ledger.chain import Record
from rescind_ledger.silo_entries import Requested, Sealed
from rescind_proto import pb
from rescind_silo.authorisation import approved_job, require_unused, signed_requests
from rescind_silo.home import Home


def seal(home: Home, job_digest: str, order: pb.Seal) -> Record:
    if not re.fullmatch("([0-9a-f]{64})?", order.model):
        raise ProtocolError("the model's digest is malformed")
    model = order.model or None
    with home.journal.open() as books:
        approval, job = approved_job(home, books, job_digest)
        requests = signed_requests(order.erasure.requests, job, approval, books)
        ids = tuple(request.request for request in requests)
        for earlier, record in books.seals[job_digest]:
            if (earlier.requests, earlier.model) == (ids, model):
                return record  # The first confirmation was lost on the way.
        require_unused(requests, approval, books)

        checkpoints = home.checkpoints(job_digest)
        _merge(checkpoints, job, order, requests)
        destroyed = tuple(checkpoints.keep_only([model]))
        return home.journal.append(
            Sealed(job_digest=job_digest, requests=ids, model=model, destroyed=destroyed)
        )


def _merge(checkpoints: Checkpoints, job: Job, order: pb.Seal, requests: list[Requested]) -> None:
    """Make the new model here, so it need not be sent. A silo that cannot fetches it later."""
    named = order.erasure.adapter
    base, values = checkpoints.get(order.base), checkpoints.get(named.values)
    if base and values:
        network = outline(job.spec.model, job.spec.data)
        adapter = Adapter(network, named.layers, named.seed, job.plan.adapter_weights)
        classes = [request.erased_class.name for request in requests if request.erased_class]
        merged = adapter.repaired(
            network.parse(base), adapter.parse(values), job.outputs_of(classes)
        )
        checkpoints.put(network.serialise(merged))
