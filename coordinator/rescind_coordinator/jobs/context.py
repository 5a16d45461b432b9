"""A job as its workflows see it: what was approved, what was requested, and whom to ask."""

import math
import os
from collections.abc import AsyncIterator, Callable, Collection
from contextlib import asynccontextmanager
from functools import cached_property

from rescind_coordinator.connections.notifier import Notifier
from rescind_coordinator.connections.pool import ConnectionPool
from rescind_coordinator.connections.session import Session
from rescind_coordinator.jobs.control import HaltedError, Steering
from rescind_coordinator.replicas.index import Moment, Signed, Statements
from rescind_coordinator.replicas.ledgers import Ledgers
from rescind_coordinator.storage.checkpoints import CheckpointStore
from rescind_coordinator.storage.state_dir import StateDir
from rescind_coordinator.storage.tables import ErasureRow, JobRow, SiloRow
from rescind_coordinator.storage.uptime import Uptime
from rescind_core import clock
from rescind_core.errors import RescindError
from rescind_core.kinds.methods import Method
from rescind_learning.job.job import Job
from rescind_learning.models.layout import Layout, ModelFiles, Weights
from rescind_learning.models.outline import outline
from rescind_learning.models.seeding import starting_weights
from rescind_learning.unlearning import methods
from rescind_ledger.entries.silo import Requested, Restriction
from rescind_proto import pb

_LOOK_AGAIN_S = 1.0


class ActiveJob:
    def __init__(
        self,
        row: JobRow,
        state_dir: StateDir,
        statements: Statements,
        ledgers: Ledgers,
        pool: ConnectionPool,
        uptime: Uptime,
    ) -> None:
        self.row = row
        self.digest = row.digest
        self.approved = Job.model_validate_json(row.document)
        self.state_dir, self.store = state_dir, state_dir.store
        self.checkpoints = CheckpointStore(state_dir, row.digest)
        self.public_inputs = state_dir.public_inputs(row.digest)
        self.starts, self._plugins = state_dir.starts, state_dir.plugins
        self.statements = statements
        self.ledgers = ledgers
        self.pool = pool
        self._uptime = uptime
        self.steering = Steering(state_dir.store, row.digest)
        self.stopping = False
        """The coordinator is about to end, so no new sum begins."""
        self.progress = pb.Progress()
        self.changed = Notifier()
        self.departed: frozenset[str] = frozenset()
        """Departed silos that are in the sum under way, to have their own rows forgotten."""

    def report(self, stage: str, done: int = 0, total: int = 0) -> None:
        self.progress = pb.Progress(stage=stage, done=done, total=total)
        self.changed.ring()

    @cached_property
    def network(self) -> Layout:
        return self._outline(self.approved.plan.shards)

    @cached_property
    def member(self) -> Layout:
        """One shard's part of the network: without shards, all of it."""
        return self._outline(1)

    def _outline(self, shards: int) -> Layout:
        model, data = self.approved.spec.model, self.approved.spec.data
        return outline(model, data, shards, ModelFiles(code=self._plugins.code_for(model)))

    def parts(self) -> ModelFiles:
        digest = self.approved.start
        if (start := self.starts.get(digest) if digest else None) is None and digest:
            raise RescindError(
                f"The job's start {digest} is missing or damaged.",
                "Put back the latest copy of the coordinator's folder starts/.",
            )
        return ModelFiles(code=self._plugins.code_for(self.approved.spec.model), start=start)

    def first_weights(self, seed: bytes, shard: int = 0) -> Weights:
        spec = self.approved.spec
        return starting_weights(spec.model, spec.data, self.parts(), seed, shard)

    def current(self, *, departed: Collection[str] = ()) -> Job:
        return self.approved.without(self._departures().keys() - set(departed))

    def departures(self, *, departed: Collection[str] = ()) -> list[pb.Relayed]:
        """Give the proof of each. A silo's own signature is enough."""
        return [
            pb.Relayed(silo=signer, line=record.line)
            for silo, request in self._departures().items()
            for signer, record in request.signed.items()
            if silo not in departed and (signer == silo or silo not in request.signed)
        ]

    @property
    def sizes(self) -> dict[str, int]:
        released = self.statements.sizes(self.approved.roster, self.approved.dataset)
        return {silo: charge.size for silo, charge in released.items() if charge.size}

    def attempt(self, query: pb.Task, *, departed: Collection[str] = ()) -> pb.Task:
        """Make a query into a task that no earlier attempt equals."""
        sizes, roster = self.sizes, query.sample or self.current(departed=departed).roster
        task = pb.Task(
            nonce=os.urandom(16),
            coordinator_head=pb.Head(**self.store.log[-1].head.model_dump()),
            total_size=sum(sizes.get(silo, 0) for silo in roster),
            departures=self.departures(departed=departed),
        )
        task.MergeFrom(query)
        return task

    async def gather(
        self,
        *,
        at_least: int,
        departed: Collection[str] = (),
        unless: Callable[[], bool] = lambda: False,
    ) -> None:
        """Wait for the roster, until it changes. Once a request is overdue, wait only a little."""
        roster, before = self.current(departed=departed).roster, self.progress
        await self.pool.gather(
            roster,
            at_least=lambda: at_least if self.patience_left > 0 else 0,
            waiting=lambda present: self.report("waiting for silos", present, len(roster)),
            give_up=lambda: (
                self.must_halt or unless() or self.current(departed=departed).roster != roster
            ),
        )
        self.report(before.stage, before.done, before.total)
        if self.must_halt:
            raise HaltedError

    @property
    def must_halt(self) -> bool:
        """A pause holds up training only, and only until an erasure behind it is overdue."""
        paused = self.steering.paused and self.row.stage == "training" and self.patience_left > 0
        return self.stopping or self.steering.cancelled or paused

    def withdrawn_silos(self) -> set[str]:
        return self.statements.closed(self.approved, self.digest, "withdrawn")

    @asynccontextmanager
    async def converse(self) -> AsyncIterator[Session]:
        async with self.pool.converse(self.current().roster, self.digest) as session:
            yield session

    def _departures(self) -> dict[str, Signed[Requested]]:
        return self.statements.departures(self.approved, self.digest)

    def requests(self) -> dict[str, Signed[Requested]]:
        return self.statements.requests(self.approved, self.digest)

    def owed(self) -> list[str]:
        """Return the requests that have no certificate yet."""
        if self.steering.cancelled or not self.requests():
            return []
        done = {id for run in self.erasures() if run.stage == "sealed" for id in run.requests}
        return [request for request in self.requests() if request not in done]

    @property
    def patience_left(self) -> float:
        """Return the seconds until the oldest owed request waits for silos no more.

        That can cost the model, so it never rests on the date alone, or on one reading of it. The
        coordinator must also have run for a third of the wait, so silos can return after an outage.
        """
        requests, wait = self.requests(), self.pool.timeouts.repair

        def left(came: Moment) -> float:
            running = self._uptime.seconds - came.uptime
            by_the_date = clock.time() - came.time if self._uptime.clock_is_proven else running
            return min(wait - running, max(wait - by_the_date, wait / 3 - running))

        return min(map(left, {requests[id].received for id in self.owed()}), default=math.inf)

    def amid_a_batch(self) -> set[str]:
        """Return the silos that have handed over only a part of a batch of requests."""
        amid = {silo for silo in self.current().roster if self.ledgers.is_amid_a_batch(silo)}
        if not amid or self.patience_left <= 0:
            return set()
        return amid & {silo.name for silo in self.store.rows(SiloRow, revoked=False)}

    async def wait_for_batches(self, *, unless: Callable[[], bool]) -> None:
        """Wait until no silo is amid a batch, so that one run serves all of it."""
        while self.amid_a_batch() and not unless():
            if self.must_halt:
                raise HaltedError
            self.report("gathering erasure requests")
            await clock.sleep(_LOOK_AGAIN_S)

    def restrictions(self) -> dict[str, Signed[Restriction]]:
        """Return those that no erasure has overtaken, and that a remaining silo still upholds."""
        erased, roster = self.requests(), self.current().roster
        return {
            id: request
            for id, request in self.statements.restrictions(self.approved, self.digest).items()
            if request.entry.erasure not in erased
            and (request.entry.scope == "person" or roster.keys() <= request.signed.keys())
            and not all(
                self.statements.has_lifted(s, id) for s in request.signed.keys() & roster.keys()
            )
        }

    def method_for(self, request: Signed[Requested]) -> Method:
        entry = request.entry
        return methods.choose(
            self.approved.spec, entry.scope, entry.method, consented=request.consented
        )

    def erasures(self) -> list[ErasureRow]:
        return self.store.rows(ErasureRow, job=self.digest, restricts=False)

    def restriction_runs(self) -> list[ErasureRow]:
        runs = self.store.rows(ErasureRow, job=self.digest, restricts=True)
        return [run for run in runs if run.stage != "dissolved"]
