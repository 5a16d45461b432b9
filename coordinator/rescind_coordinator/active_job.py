"""A job as its workflows see it: what was approved, how far it is, and whom to ask."""

import asyncio
import os
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import cached_property

from rescind_coordinator.bell import Bell
from rescind_coordinator.conversation import Conversation
from rescind_coordinator.home import Home
from rescind_coordinator.statements import Request, Statements
from rescind_coordinator.switchboard import Switchboard
from rescind_coordinator.tables import ErasureRow, JobRow
from rescind_crypto.errors import RescindError
from rescind_learning.adapter import Adapter
from rescind_learning.job import Job
from rescind_learning.models import outline
from rescind_learning.network import Network
from rescind_proto import pb


class ActiveJob:
    def __init__(
        self, row: JobRow, home: Home, statements: Statements, switchboard: Switchboard
    ) -> None:
        self.row = row
        self.digest = row.digest
        self.approved = Job.model_validate_json(row.document)
        self.store = home.store
        self.checkpoints = home.checkpoints(row.digest)
        self.statements = statements
        self.switchboard = switchboard
        self.progress = pb.Progress()
        self.changed = Bell()
        self.barred: dict[str, str] = {}
        """Silos that spoiled a sum, and how. They stay out until the coordinator restarts."""

    @cached_property
    def network(self) -> Network:
        return outline(self.approved.spec.model, self.approved.spec.data)

    @property
    def sizes(self) -> dict[str, int]:
        released = self.statements.sizes(self.approved.roster, self.approved.dataset)
        return {silo: charge.size for silo, charge in released.items() if charge.size}

    def report(self, stage: str, done: int = 0, total: int = 0) -> None:
        self.progress = pb.Progress(stage=stage, done=done, total=total)
        self.changed.ring()

    def requests(self) -> dict[str, Request]:
        return self.statements.requests(self.approved, self.digest)

    def erasures(self) -> list[ErasureRow]:
        return self.store.rows(ErasureRow, job=self.digest)

    def owed(self) -> list[str]:
        """Return the requests that have no certificate yet."""
        done = {id for run in self.erasures() if run.stage == "sealed" for id in run.requests}
        return [request for request in self.requests() if request not in done]

    def classes_of(self, run: ErasureRow) -> tuple[str, ...]:
        requests = self.requests()
        return tuple(c.name for id in run.requests if (c := requests[id].entry.erased_class))

    def dp_covers(self, run: ErasureRow) -> bool:
        """Say whether the run's guarantee holds with no repair: for persons, in a private job."""
        return self.approved.plan.bound is not None and not self.classes_of(run)

    def adapter_of(self, run: ErasureRow) -> Adapter:
        return Adapter(self.network, run.layers, run.seed, self.approved.plan.adapter_weights)

    def describe(self, run: ErasureRow) -> pb.Erasure:
        """Give the signed requests and the adapter so far. One signature a request is enough."""
        requests = self.requests()
        signed = (next(iter(requests[id].signed.items())) for id in run.requests)
        return pb.Erasure(
            requests=[pb.Relayed(silo=silo, line=record.line) for silo, record in signed],
            adapter=pb.Adapter(layers=run.layers, seed=run.seed, values=run.adapter or ""),
        )

    async def load(self, digest: str | None) -> bytes:
        data = await asyncio.to_thread(self.checkpoints.get, digest) if digest else None
        if data is None:
            raise RescindError(
                f"The coordinator's weights {digest} are missing or damaged.",
                f"Put back the latest copy of its folder jobs/{self.digest}.",
            )
        return data

    def attempt(self, query: pb.Task) -> pb.Task:
        """Make a query into a task that no earlier attempt equals."""
        task = pb.Task(
            nonce=os.urandom(16),
            coordinator_head=pb.Head(**self.store.log[-1].head.model_dump()),
            total_size=sum(self.sizes.values()),
        )
        task.MergeFrom(query)
        return task

    async def gather(self, *, at_least: int) -> None:
        roster, before = self.approved.roster, self.progress
        await self.switchboard.gather(
            roster,
            at_least=at_least,
            waiting=lambda present: self.report("waiting for silos", present, len(roster)),
        )
        self.report(before.stage, before.done, before.total)

    @asynccontextmanager
    async def converse(self, *, at_least: int) -> AsyncIterator[Conversation]:
        await self.gather(at_least=at_least)
        async with self.switchboard.converse(self.approved.roster, self.digest) as conversation:
            yield conversation
