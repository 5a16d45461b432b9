"""The silo's daemon. It dials out, stays connected, and is pushed its commands."""

import asyncio
import logging
import traceback
from collections.abc import AsyncIterator
from typing import NoReturn

import grpc

from rescind_crypto.ckks import WrongSumError
from rescind_crypto.errors import ProtocolError
from rescind_crypto.locks import locked
from rescind_ledger.head import Head
from rescind_ledger.silo_entries import Refused
from rescind_proto import pb, rpc
from rescind_proto.channel import dial
from rescind_proto.chunks import TransferError
from rescind_silo.commands import Commands
from rescind_silo.gate import Gate
from rescind_silo.home import Home
from rescind_silo.refusal import RefusalError
from rescind_silo.team import Team
from rescind_silo.transfers import Transfers

_FIRST_RETRY_S = 0.1
_LONGEST_RETRY_S = 30.0

log = logging.getLogger(__name__)


async def announce(home: Home, address: str) -> None:
    """Hand the coordinator this silo's approvals and erasure requests. It ignores repeats."""
    with home.journal.open() as books:
        lines = [record.line for record in books.statements]
    async with dial(address, home.credentials()) as channel:
        for start in range(0, len(lines), 1000):  # Well below gRPC's cap on a message.
            await rpc.FederationStub(channel).Announce(
                pb.Statements(lines=lines[start : start + 1000])
            )


class Agent:
    def __init__(self, home: Home, address: str, team: Team | None = None) -> None:
        self._home = home
        self._address = address
        self._gate = Gate(home, team)
        self._ledger_behind = False

    async def run(self) -> NoReturn:
        with locked(self._home.folder, wait=False):
            delay = _FIRST_RETRY_S
            while True:
                try:
                    await announce(self._home, self._address)
                    delay = _FIRST_RETRY_S
                    await self._serve()
                except grpc.aio.AioRpcError as error:
                    log.warning("no link to the coordinator: %s", error.details())
                await asyncio.sleep(delay)
                delay = min(2 * delay, _LONGEST_RETRY_S)

    async def _serve(self) -> None:
        replies: asyncio.Queue[pb.Reply] = asyncio.Queue()

        async def outgoing() -> AsyncIterator[pb.Reply]:
            while True:
                yield await replies.get()

        async with dial(self._address, self._home.credentials()) as channel:
            stub = rpc.FederationStub(channel)
            commands = Commands(self._home, self._gate, Transfers(stub))
            log.info("connected to %s", self._address)
            async for command in stub.Connect(outgoing()):
                reply = await self._answer(commands, command)
                reply.command = command.id
                replies.put_nowait(reply)

    async def _answer(self, commands: Commands, command: pb.Command) -> pb.Reply:
        """Whatever goes wrong, only a code goes back."""
        order = str(command.WhichOneof("order"))
        try:
            if order == "recall":
                self._recall(command.recall)
            if self._ledger_behind:
                return pb.Reply(refusal=pb.LEDGER_BEHIND)
            reply = pb.Reply() if order == "recall" else await commands.answer(command)
            if reply.complaints.names:
                log.warning("the shares of %s are bad", ", ".join(reply.complaints.names))
                self._record(command.job, order, "BAD_SHARE")
            return reply
        except RefusalError as refusal:
            code = refusal.code
        except WrongSumError:
            code = pb.WRONG_SUM
        except (ProtocolError, TransferError) as error:
            log.warning("the coordinator broke the protocol: %s", error)
            code = pb.PROTOCOL_BROKEN
        except grpc.aio.AioRpcError as error:
            log.warning("a transfer failed: %s", error.details())
            code = pb.TRANSFER_FAILED
        except Exception as error:
            # An exception's text may quote data, so the log gets its type and place only.
            place = "".join(traceback.format_tb(error.__traceback__))
            log.error("%s in the command %s\n%s", type(error).__name__, order, place)
            code = pb.INTERNAL_ERROR
        self._record(command.job, order, pb.Refusal.Name(code))
        return pb.Reply(refusal=code)

    def _recall(self, seen: pb.Head) -> None:
        """Stop if the coordinator holds an entry that this silo signed and has since lost."""
        head = Head.from_message(seen, self._home.identity.public)
        with self._home.journal.open() as books:
            if not books.holds(head):
                log.error(
                    "the ledger lacks entry %d: put back its latest copy and restart", head.seq
                )
                self._ledger_behind = True

    def _record(self, job: str, order: str, code: str) -> None:
        log.warning("refused the command %s: %s", order, code)
        with self._home.journal.open() as books:
            approved = job if job in books.approvals else None
            self._home.journal.append(Refused(job_digest=approved, command=order, code=code))
