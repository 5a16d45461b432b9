"""A run of commands to a set of silos. A silo that fails once is out, with its reason."""

import asyncio
import logging
import math
from collections.abc import Callable, Collection, Mapping

from rescind_coordinator.connections.connection import Bulk, Connection, NoAnswerError
from rescind_coordinator.connections.refusals import REFUSALS
from rescind_core.errors import ProtocolError
from rescind_crypto.secagg.attempt.disputes import Disputes
from rescind_proto import pb
from rescind_proto.chunks import TransferError

_QUICK_STEPS = dict.fromkeys(("share", "open", "reveal", "open_key"), 120.0)
"""These read no data and move no weights, so they get only so many seconds."""

log = logging.getLogger(__name__)


class Session:
    def __init__(self, links: Mapping[str, Connection | None], *, job: str, timeout: float) -> None:
        self._links = {silo: link for silo, link in links.items() if link}
        self.job = job
        self._timeout = timeout
        self._counted = {
            silo: (link.uploaded, link.downloaded) for silo, link in self._links.items()
        }
        self.dropped = {silo: "is not connected" for silo in links if silo not in self._links}
        self.refusals: dict[str, pb.Refusal.ValueType] = {}
        self.suspects: set[str] = set()
        """Those on whose word alone another silo was dropped."""
        self.barred: dict[str, str] = {}
        """Those who provably spoiled the attempt, and how."""
        self.paying: set[str] = set()
        """Those who were asked for their vectors, and so for a charge."""
        self.late: set[str] = set()
        """Those who kept all others waiting for as long as they may."""
        self.step = ""
        self.awaited: set[str] = set()

    async def ask(
        self,
        command: pb.Command | Callable[[str], pb.Command],
        take: Callable[[str, pb.Reply], None],
        *,
        only: str | None = None,
        bulk: Callable[[str], Bulk] = lambda silo: Bulk(),
    ) -> None:
        """Ask all who are still in, and hand each reply to `take` as it comes.

        A `ProtocolError` from `take`, or from taking an upload, drops that silo and nobody else.
        """

        async def ask_one(silo: str) -> None:
            own = pb.Command(job=self.job)
            own.MergeFrom(command if isinstance(command, pb.Command) else command(silo))
            self.step = str(own.WhichOneof("order"))
            try:
                async with asyncio.timeout(
                    min(self._timeout, _QUICK_STEPS.get(self.step, math.inf))
                ):
                    reply = await self._links[silo].ask(own, bulk(silo))
                if reply.HasField("refusal"):
                    self._refused(silo, reply.refusal)
                else:
                    take(silo, reply)
            except NoAnswerError:
                self.drop({silo: "lost its connection"})
            except TimeoutError:
                self._links[silo].close()  # Or every later command would wait for it as long.
                self.late.add(silo)
                self.drop({silo: "did not answer in time"})
            except TransferError as error:
                self.drop({silo: f"failed a transfer ({error})"})
            except ProtocolError as error:
                self.drop({silo: f"broke the protocol ({error})"})
            self.awaited.discard(silo)

        asked = [s for s in self._links if s not in self.dropped and only in (None, s)]
        self.awaited = set(asked)
        tasks = [asyncio.create_task(ask_one(silo)) for silo in asked]
        try:
            await asyncio.gather(*tasks)
        finally:  # After a failure of our own, no question may stay open.
            for task in tasks:
                task.cancel()

    @property
    def present(self) -> set[str]:
        return self._links.keys() - self.dropped.keys()

    def drop(self, reasons: Mapping[str, str]) -> None:
        for silo, reason in reasons.items():
            log.warning("%s %s", silo, reason)
            self.dropped[silo] = reason

    def settle(self, disputes: Disputes) -> None:
        self.drop(disputes.settle())
        self.suspects = disputes.accusers - self.dropped.keys()

    def bar(self, silo: str, offence: str) -> None:
        self.barred[silo] = offence
        self.drop({silo: offence})

    def traffic(self, silos: Collection[str]) -> tuple[int, int]:
        """Return the bytes that one of these silos has uploaded and downloaded, on average."""
        up = sum(self._links[silo].uploaded - self._counted[silo][0] for silo in silos)
        down = sum(self._links[silo].downloaded - self._counted[silo][1] for silo in silos)
        return round(up / len(silos)), round(down / len(silos))

    def _refused(self, silo: str, code: pb.Refusal.ValueType) -> None:
        self.refusals[silo] = code
        self.drop({silo: REFUSALS.get(code, REFUSALS[pb.INTERNAL_ERROR]).reason})
