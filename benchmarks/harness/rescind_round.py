"""Time one secure aggregation in both daemons' own code, from real values to their mean.

Every message is serialised, parsed and checked. Training, the ledger, the socket and TLS are left
out, as they are for Flower and FLARE. The silos take turns, so that each one's CPU time is known.
"""

import asyncio
import os
import statistics
from collections.abc import AsyncIterator, Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from benchmarks.harness.clock import COORDINATOR, Clock
from rescind_coordinator.aggregation.ckks import CkksAggregator
from rescind_coordinator.aggregation.exchange import Exchange
from rescind_coordinator.aggregation.masking import MaskingAggregator
from rescind_coordinator.connections.connection import Connection
from rescind_coordinator.connections.session import Session
from rescind_crypto.fixed_point import EncodedVector, FixedPoint
from rescind_crypto.identity import Identity
from rescind_crypto.secagg.attempt.terms import Terms
from rescind_crypto.secagg.ckks import CkksSilo
from rescind_crypto.secagg.masking import MaskingSilo
from rescind_crypto.secagg.threshold import default_threshold
from rescind_ledger.entries.head import Head
from rescind_proto import chunks, pb
from rescind_silo.agent.secure_sum import attempt_for

SCHEMES = {
    "masking": (MaskingSilo, MaskingAggregator().sum),
    "ckks": (CkksSilo, CkksAggregator().sum),
}


@dataclass(frozen=True, kw_only=True)
class Measured:
    silo: float
    """The median survivor's seconds. With CKKS, that leaves out decrypting, which two silos do."""
    decryptor: float
    coordinator: float
    uploads: list[int]
    """Each survivor's bytes."""
    error: float
    """The largest error in the mean, as a share of the largest value allowed."""


class Silo:
    """An agent's side of one aggregation, without the gate and the network."""

    def __init__(self, name: str, clock: Clock, turn: asyncio.Lock, *, drops_out: bool) -> None:
        self.name, self.identity, self.link = name, Identity.generate(), Connection()
        self.drops_out, self._clock, self._turn = drops_out, clock, turn

    async def replies(
        self, scheme: str, terms: Terms, grid: FixedPoint, update: NDArray[np.float64]
    ) -> AsyncIterator[pb.Reply]:
        def release() -> tuple[EncodedVector, Head]:
            np.multiply(update, 1.0, out=update)  # The silo's weight, as Flower applies one too.
            return grid.encode(update), Head.signed(1, "0" * 64, self.identity)

        async for sent in self.link.commands():
            data, order = sent.SerializeToString(), sent.WhichOneof("order")
            if self.drops_out and order in ("mask", "encrypt"):
                return
            async with self._turn:
                with self._clock.running(
                    (self.name, "decrypt") if order == "decrypt" else self.name
                ):
                    command = pb.Command.FromString(data)
                    if order == "begin":
                        attempt = attempt_for(
                            scheme, terms, self.name, self.identity, self, release
                        )
                    reply = attempt.keys() if order == "begin" else await attempt.answer(command)
                    reply.command = command.id
                    data = reply.SerializeToString()
            yield pb.Reply.FromString(data)

    async def upload(self, framed: Iterable[pb.Chunk]) -> None:
        with self._clock.running(COORDINATOR):
            await self.link.take_upload(self._carry(framed, sender=self.name))

    async def download_sum(self, command: pb.Command, *, limit: int) -> list[bytes]:
        framed = self.link.give_download(command.id)
        arriving = self._carry(framed, sender=COORDINATOR)
        return [piece async for piece in chunks.unframe(arriving, limit=limit)]

    async def _carry(self, framed: Iterable[pb.Chunk], sender: str) -> AsyncIterator[pb.Chunk]:
        serialised = (chunk.SerializeToString() for chunk in framed)
        while True:
            with self._clock.running(sender):
                data = next(serialised, None)
            if data is None:
                return
            yield pb.Chunk.FromString(data)


async def measure(scheme: str, *, weights: int, silos: int, dropouts: int = 0) -> Measured:
    """Time one aggregation. The dropouts leave after the others have agreed to mask with them."""
    clock, turn, grid = Clock(), asyncio.Lock(), FixedPoint(limit=1, parties=silos)
    roster = [Silo(f"silo{n}", clock, turn, drops_out=n < dropouts) for n in range(silos)]
    terms = Terms(
        task=os.urandom(32),
        roster={silo.name: silo.identity.public for silo in roster},
        threshold=default_threshold(silos),
        length=weights,
    )
    update, mean = np.random.default_rng(0).uniform(-1, 1, weights), np.full(weights, 0, np.float32)
    with clock.running(COORDINATOR):
        async with asyncio.TaskGroup() as group:
            for silo in roster:
                group.create_task(silo.link.take_replies(silo.replies(scheme, terms, grid, update)))
            session = Session({s.name: s.link for s in roster}, job="0" * 64, timeout=600)
            exchange = Exchange(
                silos=session,
                task=pb.Task(),
                terms=terms,
            )
            total = await SCHEMES[scheme][1](exchange)
            grid.add_decoded(total, to=mean, factor=1 / len(exchange.charges))
            for silo in roster:
                silo.link.close()
    survivors = roster[dropouts:]
    return Measured(
        silo=statistics.median(clock.seconds[silo.name] for silo in survivors),
        decryptor=max(clock.seconds[silo.name, "decrypt"] for silo in survivors),
        coordinator=clock.seconds[COORDINATOR],
        uploads=[silo.link.uploaded for silo in survivors],
        error=float(np.abs(mean - update).max()),
    )
