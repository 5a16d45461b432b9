"""The calls that the operator makes."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import grpc
from pydantic import ValidationError

from rescind_coordinator.authority import Role
from rescind_coordinator.callers import Context, caller
from rescind_coordinator.coordinator import Coordinator
from rescind_crypto.errors import InputError, RescindError
from rescind_learning.spec import Spec
from rescind_proto import chunks, pb, rpc

REMEDY = "remedy-bin"
"""The trailing metadata that goes with an error's cause."""
_LARGEST_PUBLIC_DATA = 1 << 30


class OperatorService(rpc.OperatorServicer):
    def __init__(self, coordinator: Coordinator) -> None:
        self._coordinator = coordinator

    async def Submit(self, request: pb.Submission, context: Context) -> pb.JobDocument:
        async with _operator(context):
            try:
                spec = Spec.model_validate_json(request.spec)
                document = self._coordinator.submit(spec, request.silos, request.dataset)
            except ValidationError as error:
                raise InputError(
                    f"The job is not valid: {error.errors()[0]['msg']}.",
                    "Check it against docs/job-file.md.",
                ) from None
        return pb.JobDocument(document=document)

    async def HoldErasures(self, request: pb.JobRef, context: Context) -> AsyncIterator[pb.Empty]:
        async with _operator(context):
            release = self._coordinator.runner(request.job).hold_erasures()
        # The hold ends with the call, so an operator who crashes cannot block erasures.
        context.add_done_callback(lambda _: release())  # type: ignore[arg-type]
        yield pb.Empty()
        await asyncio.Event().wait()

    async def TrainFurther(self, request: pb.Rounds, context: Context) -> pb.Empty:
        async with _operator(context):
            self._coordinator.train_further(request.job, request.rounds)
        return pb.Empty()

    async def SupplyPublicData(
        self, request_iterator: AsyncIterator[pb.Chunk], context: Context
    ) -> pb.Empty:
        async with _operator(context):
            try:
                files = await chunks.join_folder(
                    aiter(request_iterator), limit=_LARGEST_PUBLIC_DATA
                )
            except chunks.TransferError as error:
                raise InputError(
                    f"The public data did not arrive: {error}.", "Supply at most 1 GiB of inputs."
                ) from None
            for job, inputs in files.items():
                await asyncio.to_thread(self._coordinator.supply_public_data, job, inputs)
        return pb.Empty()

    async def Follow(self, request: pb.JobRef, context: Context) -> AsyncIterator[pb.Progress]:
        async with _operator(context):
            async for progress in self._coordinator.runner(request.job).follow():
                yield progress

    async def DownloadModel(self, request: pb.JobRef, context: Context) -> AsyncIterator[pb.Chunk]:
        async with _operator(context) as name:
            files = await self._coordinator.hand_out_model(request.job, to=name)
        for chunk in chunks.frame_folder(files):
            yield chunk

    async def ExportAudit(self, request: pb.Empty, context: Context) -> AsyncIterator[pb.Chunk]:
        async with _operator(context) as name:
            files = await self._coordinator.export_audit(to=name)
        for chunk in chunks.frame_folder(files):
            yield chunk


@asynccontextmanager
async def _operator(context: Context) -> AsyncIterator[str]:
    """Admit only an operator, and pass an error on with its remedy."""
    name = await caller(context, Role.OPERATOR)
    try:
        yield name
    except RescindError as error:
        code = grpc.StatusCode.FAILED_PRECONDITION
        if isinstance(error, InputError):
            code = grpc.StatusCode.INVALID_ARGUMENT
        await context.abort(code, error.cause, ((REMEDY, error.remedy.encode()),))
