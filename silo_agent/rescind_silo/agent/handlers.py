"""How a silo answers each of the coordinator's commands."""

import asyncio
from typing import Any

from rescind_core.errors import ProtocolError
from rescind_core.kinds.methods import Loss
from rescind_core.kinds.tasks import TASKS, Purpose
from rescind_crypto.fixed_point import EncodedVector
from rescind_ledger.entries.head import Head
from rescind_proto import pb
from rescind_silo.agent.secure_sum import Attempt, attempt_for
from rescind_silo.client.transfers import Transfers
from rescind_silo.client.weights import JobWeights
from rescind_silo.erasure import certificates, sealing
from rescind_silo.gate.gate import Gate
from rescind_silo.refusal import RefusalError
from rescind_silo.rules import amendments, trainings
from rescind_silo.rules.task import Assignment
from rescind_silo.storage.state_dir import StateDir


class CommandHandler:
    """Answers one connection's commands, one at a time. An open secure sum ends with it."""

    def __init__(self, state_dir: StateDir, gate: Gate, transfers: Transfers) -> None:
        self._state_dir = state_dir
        self._gate = gate
        self._transfers = transfers
        self._attempts: dict[str, Attempt[Any]] = {}
        self._busy = False

    @property
    def in_a_sum(self) -> bool:
        return self._busy or bool(self._attempts)

    async def answer(self, command: pb.Command) -> pb.Reply:
        self._busy = True
        try:
            return await self._dispatch(command)
        finally:
            self._busy = False

    async def _dispatch(self, command: pb.Command) -> pb.Reply:
        match command.WhichOneof("order"):
            case "count":
                return await self._count(command)
            case "begin":
                return await self._begin(command)
            case "keep_model":
                return await self._keep_model(command)
            case "seal":
                return await self._seal(command)
            case "certify":
                return await self._certify(command)
            case "close":
                return await self._close(command)
            case "ask_for_news":
                return pb.Reply(has_news=await asyncio.to_thread(self._gate.has_news, command.job))
            case "open_training":
                return await self._open_training(command)
            case "amend":
                await asyncio.to_thread(
                    amendments.adopt, self._state_dir, command.job, command.amend
                )
                return pb.Reply()
        return await self._continue(command)

    async def _count(self, command: pb.Command) -> pb.Reply:
        assignment = Assignment(command.job, command.count)
        if assignment.purpose is not Purpose.SIZE:
            raise ProtocolError("only a size is released outside a secure sum")
        release = await asyncio.to_thread(self._gate.release, assignment)
        return pb.Reply(statement=release.charge.line)

    async def _open_training(self, command: pb.Command) -> pb.Reply:
        self._attempts.pop(command.job, None)
        order = command.open_training
        begun = await asyncio.to_thread(trainings.begin, self._state_dir, command.job, order)
        return pb.Reply(confirmation=pb.Head(**begun.head.model_dump()))

    async def _begin(self, command: pb.Command) -> pb.Reply:
        self._attempts.clear()  # One sum at a time: an earlier one that is still open has failed.
        store, bare = self._weights(command), Assignment(command.job, command.begin)
        if bare.purpose is Purpose.SIZE:
            raise ProtocolError("a size is not summed")
        await self._settle(command, store)
        if not self._state_dir.models.plugins.can_build(store.job.spec.model):
            raise RefusalError(pb.POLICY_FORBIDS)
        await store.fetch_initial_weights()
        # A training round's model is not needed again. Any other is a base for later adapters.
        keep = TASKS[bare.purpose].weights == "kept" and bare.loss is not Loss.RETRAIN
        weights = await store.fetch(bare.weights_named, keep=keep)
        assignment = Assignment(command.job, bare.task, weights)
        terms = await asyncio.to_thread(self._gate.admit, assignment)

        def release() -> tuple[EncodedVector, Head]:
            released = self._gate.release(assignment)
            return released.words, released.charge.head

        attempt = self._attempts[command.job] = attempt_for(
            store.job.spec.aggregation,
            terms,
            self._state_dir.name,
            self._state_dir.identity,
            self._transfers,
            release,
        )
        return attempt.keys()

    async def _continue(self, command: pb.Command) -> pb.Reply:
        # Taken out, and put back only if the step succeeds and is not the last.
        if (attempt := self._attempts.pop(command.job, None)) is None:
            raise ProtocolError("no attempt is open")
        reply = await attempt.answer(command)
        if reply.signature and attempt.survivors:
            await asyncio.to_thread(self._state_dir.totals(command.job).confirm, attempt.survivors)
        if not attempt.over:
            self._attempts[command.job] = attempt
        return reply

    async def _keep_model(self, command: pb.Command) -> pb.Reply:
        await self._weights(command).fetch([command.keep_model], keep=True)
        return pb.Reply()

    async def _seal(self, command: pb.Command) -> pb.Reply:
        self._attempts.pop(command.job, None)  # It holds the old weights in memory.
        await asyncio.to_thread(self._gate.forget, command.job)
        order, store = command.seal, self._weights(command)
        await self._settle(command, store)
        can_merge = self._state_dir.models.plugins.can_build(store.job.spec.model)
        if can_merge and store.checkpoints.path(order.base) and order.erasure.adapter.values:
            await store.fetch([order.base, order.erasure.adapter.values], keep=True)
        elif can_merge and order.base and store.job.spec.erasure.sharded:
            await store.fetch([order.base], keep=True)  # To see how far each shard was set back.
        confirmation = await asyncio.to_thread(sealing.seal, self._state_dir, command.job, order)
        return pb.Reply(confirmation=pb.Head(**confirmation.head.model_dump()))

    async def _close(self, command: pb.Command) -> pb.Reply:
        self._attempts.pop(command.job, None)
        await asyncio.to_thread(self._gate.forget, command.job)
        await asyncio.to_thread(sealing.close, self._state_dir, command.job, command.close)
        self._gate.drop_rows(command.job)
        return pb.Reply()

    async def _certify(self, command: pb.Command) -> pb.Reply:
        await asyncio.to_thread(certificates.take, self._state_dir, command.job, command.certify)
        return pb.Reply()

    async def _settle(self, command: pb.Command, store: JobWeights) -> None:
        """Tell the running total whether the coordinator applied this silo's last update."""
        if store.job.keeps_totals:
            await asyncio.to_thread(self._state_dir.totals(command.job).settle, command.applied)

    def _weights(self, command: pb.Command) -> JobWeights:
        return JobWeights(self._state_dir, self._transfers, command.job)
