"""The calls that silos make."""

import asyncio
import logging
from collections.abc import AsyncIterator

import grpc

from rescind_coordinator.authority import Role
from rescind_coordinator.callers import Context, caller
from rescind_coordinator.coordinator import Coordinator
from rescind_coordinator.link import Link
from rescind_coordinator.tables import SiloRow
from rescind_crypto.errors import ProtocolError, RescindError
from rescind_crypto.identity import PublicIdentity
from rescind_ledger.chain import read_record
from rescind_proto import chunks, pb, rpc
from rescind_proto.channel import wire_bytes

_DOWNLOADS_AT_ONCE = 4  # For each silo. An agent makes one at a time.

log = logging.getLogger(__name__)


class FederationService(rpc.FederationServicer):
    def __init__(self, coordinator: Coordinator) -> None:
        self._coordinator = coordinator
        self._switchboard = coordinator.switchboard

    async def Connect(
        self, request_iterator: AsyncIterator[pb.Reply], context: Context
    ) -> AsyncIterator[pb.Command]:
        silo, link = await self._silo(context), Link()
        if silo.head:
            link.tell(pb.Command(recall=pb.Head(**silo.head)))
        self._switchboard.connect(silo.name, link)
        self._coordinator.wake_jobs_of(silo.name)
        log.info("%s has connected", silo.name)
        listening = asyncio.create_task(link.take_replies(request_iterator))
        try:
            async for command in link.commands():
                yield command
        finally:
            listening.cancel()
            self._switchboard.disconnect(silo.name, link)
            log.info("%s has left", silo.name)

    async def Announce(self, request: pb.Statements, context: Context) -> pb.Empty:
        silo = await self._silo(context)
        records = (read_record(line, PublicIdentity(silo.key)) for line in request.lines)
        try:
            if self._coordinator.statements.accept(silo.name, records):
                self._coordinator.wake_jobs_of(silo.name)
        except ProtocolError as error:
            await context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error))
        return pb.Empty()

    async def Download(self, request: pb.WeightsRef, context: Context) -> AsyncIterator[pb.Chunk]:
        silo, link = await self._linked(context)
        link.uploaded += wire_bytes(request)
        try:
            job, path = self._coordinator.runner(request.job).job, None
            if silo in job.current(guests=job.guests).roster:
                is_start = request.digest == job.approved.start
                path = (job.starts if is_start else job.shelf.checkpoints).path(request.digest)
        except RescindError:
            path = None
        if path is None:
            await context.abort(grpc.StatusCode.NOT_FOUND, "no job of yours has these weights")
        if link.open_downloads >= _DOWNLOADS_AT_ONCE:
            await context.abort(grpc.StatusCode.RESOURCE_EXHAUSTED, "too many downloads are open")
        link.open_downloads += 1
        context.add_done_callback(lambda _: link.end_download())  # type: ignore[arg-type]
        with path.open("rb") as file:  # Piece by piece, or each silo would cost a copy.
            for chunk in link.send(iter(lambda: file.read(chunks.CHUNK_BYTES), b"")):
                yield chunk

    async def DownloadSum(
        self, request: pb.CommandRef, context: Context
    ) -> AsyncIterator[pb.Chunk]:
        _, link = await self._linked(context)
        link.uploaded += wire_bytes(request)
        try:
            framed = link.give_download(request.command)
        except chunks.TransferError as error:
            await context.abort(grpc.StatusCode.NOT_FOUND, str(error))
        for chunk in framed:
            yield chunk

    async def Upload(self, request_iterator: AsyncIterator[pb.Chunk], context: Context) -> pb.Empty:
        _, link = await self._linked(context)
        try:
            await link.take_upload(aiter(request_iterator))
        except chunks.TransferError as error:
            await context.abort(grpc.StatusCode.INVALID_ARGUMENT, str(error))
        return pb.Empty()

    async def _silo(self, context: Context) -> SiloRow:
        name = await caller(context, Role.SILO)
        if not (found := self._coordinator.home.store.rows(SiloRow, name=name)):
            await context.abort(grpc.StatusCode.PERMISSION_DENIED, "this silo is not enrolled")
        return found[0]

    async def _linked(self, context: Context) -> tuple[str, Link]:
        silo = await caller(context, Role.SILO)
        if (link := self._switchboard.links.get(silo)) is None:
            await context.abort(grpc.StatusCode.FAILED_PRECONDITION, "this silo is not connected")
        return silo, link
