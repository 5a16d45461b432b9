"""The operator's side of the calls in operator_service.py."""

from collections.abc import AsyncIterable, AsyncIterator, Collection, Iterator
from contextlib import asynccontextmanager, contextmanager

import grpc
import numpy as np
from numpy.typing import NDArray

from rescind_coordinator.operator_service import REMEDY
from rescind_crypto.errors import InputError, RescindError
from rescind_learning.distillation import serialise_inputs
from rescind_learning.spec import Spec
from rescind_proto import chunks, pb, rpc

_LARGEST_FOLDER = 1 << 31


class Operator:
    def __init__(self, channel: grpc.aio.Channel) -> None:
        self._stub = rpc.OperatorStub(channel)

    async def submit(self, spec: Spec, silos: Collection[str], dataset: str) -> bytes:
        """Return the job's document, for the silos to approve."""
        request = pb.Submission(spec=spec.model_dump_json(), silos=silos, dataset=dataset)
        with _explained():
            return (await self._stub.Submit(request)).document

    @asynccontextmanager
    async def holding_erasures(self, job: str) -> AsyncIterator[None]:
        """Requests that are filed inside the block share one run, and one part of the reserve."""
        call = self._stub.HoldErasures(pb.JobRef(job=job))
        try:
            with _explained():
                await call.read()
            yield
        finally:
            call.cancel()

    async def train_further(self, job: str, rounds: int) -> None:
        with _explained():
            await self._stub.TrainFurther(pb.Rounds(job=job, rounds=rounds))

    async def supply_public_data(self, job: str, inputs: NDArray[np.float32]) -> None:
        with _explained():
            await self._stub.SupplyPublicData(chunks.frame_folder({job: serialise_inputs(inputs)}))

    async def follow(self, job: str) -> AsyncIterator[pb.Progress]:
        with _explained():
            async for progress in self._stub.Follow(pb.JobRef(job=job)):
                yield progress

    async def download_model(self, job: str) -> dict[str, bytes]:
        """Return the model's files: none if it is withdrawn."""
        return await _folder(self._stub.DownloadModel(pb.JobRef(job=job)))

    async def export_audit(self) -> dict[str, bytes]:
        return await _folder(self._stub.ExportAudit(pb.Empty()))


async def _folder(call: AsyncIterable[pb.Chunk]) -> dict[str, bytes]:
    with _explained():
        return await chunks.join_folder(aiter(call), limit=_LARGEST_FOLDER)


@contextmanager
def _explained() -> Iterator[None]:
    try:
        yield
    except grpc.aio.AioRpcError as error:
        remedy = error.trailing_metadata().get(REMEDY)
        if not isinstance(remedy, bytes):
            raise RescindError(
                f"The call to the coordinator failed: {error.details()}",
                "Its coordinator.log has more. Start it again, and the job goes on.",
            ) from None
        kind = InputError if error.code() is grpc.StatusCode.INVALID_ARGUMENT else RescindError
        raise kind(str(error.details()), remedy.decode()) from None
