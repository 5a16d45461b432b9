"""The calls that carry bulk data, beside the stream of commands."""

import asyncio
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

import grpc

from rescind_proto import chunks, pb, rpc


class Transfers:
    def __init__(self, stub: rpc.FederationStub) -> None:
        self._stub = stub

    async def upload(self, framed: Iterable[pb.Chunk]) -> None:
        """Upload the chunks, making each only when the last has been sent."""
        call = self._stub.Upload()
        try:
            with suppress(asyncio.InvalidStateError):  # The call has ended; awaiting it says why.
                for chunk in framed:
                    await call.write(chunk)
                await call.done_writing()
            await call
        finally:
            call.cancel()

    async def download_weights(self, ref: pb.WeightsRef, *, limit: int) -> list[bytes]:
        return await _pieces(self._stub.Download(ref), limit)

    async def download_sum(self, command: pb.Command, *, limit: int) -> list[bytes]:
        return await _pieces(self._stub.DownloadSum(pb.CommandRef(command=command.id)), limit)


async def _pieces(call: "grpc.aio.UnaryStreamCall[Any, pb.Chunk]", limit: int) -> list[bytes]:
    try:
        return [piece async for piece in chunks.unframe(call, limit=limit)]
    finally:
        call.cancel()
