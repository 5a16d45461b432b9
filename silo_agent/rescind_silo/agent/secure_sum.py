"""A silo's side of one attempt at secure aggregation, by masking or by CKKS."""

import asyncio
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Generic, TypeVar, assert_never

from rescind_core.errors import ProtocolError
from rescind_core.kinds.schemes import Scheme
from rescind_crypto.fixed_point import EncodedVector
from rescind_crypto.identity import Identity
from rescind_crypto.secagg.attempt.terms import Keys, Terms
from rescind_crypto.secagg.ckks import Agreement, CkksSilo, SharedKey
from rescind_crypto.secagg.ckks.messages import digest_of
from rescind_crypto.secagg.masking import MaskingSilo
from rescind_ledger.entries.head import Head
from rescind_proto import chunks, pb
from rescind_silo.client.transfers import Transfers

Machine = TypeVar("Machine", MaskingSilo, CkksSilo)


class Attempt(ABC, Generic[Machine]):
    """Passes commands to a scheme's state machine, and its answers and uploads back."""

    def __init__(
        self,
        scheme: Machine,
        transfers: Transfers,
        release: Callable[[], tuple[EncodedVector, Head]],
    ) -> None:
        """`release` has the gate compute the vector, and returns it with its charge."""
        self._scheme: Machine = scheme
        self._transfers = transfers
        self._release: Callable[[], tuple[EncodedVector, Head]] | None = release
        self._input = pb.Input()
        self.survivors: list[str] | None = None
        """The silos whose vectors are in the sum, once this silo has signed that list."""
        self.over = False

    def keys(self) -> pb.Reply:
        return pb.Reply(keys=pb.Keys(**vars(self._scheme.keys)))

    @abstractmethod
    async def answer(self, command: pb.Command) -> pb.Reply:
        """Take the step that the command asks for."""

    async def _contribute(self, command: pb.Command) -> pb.Reply:
        release, self._release = self._release, None  # It holds the model in memory.
        if release is None:
            raise ProtocolError("the vector has already left")
        encoded, charge = await asyncio.to_thread(release)
        contribute: Callable[[EncodedVector], bytes | None] = self._scheme.contribute
        tag = await asyncio.to_thread(contribute, encoded)
        self._input = pb.Input(charge=pb.Head(**charge.model_dump()), tag=tag or b"")
        return await self._send(command)

    async def _send(self, command: pb.Command) -> pb.Reply:
        await self._transfers.upload(chunks.frame(self._scheme.pieces(), command.id))
        return pb.Reply(input=self._input)


class MaskingAttempt(Attempt[MaskingSilo]):
    async def answer(self, command: pb.Command) -> pb.Reply:
        masking = self._scheme
        match command.WhichOneof("order"):
            case "share":
                return pb.Reply(by_silo=pb.BySilo(values=masking.share(_keys(command.share))))
            case "open":
                return pb.Reply(complaints=pb.Silos(names=masking.open(command.open.values)))
            case "mask":
                masking.accept(command.mask.names)
                return await self._contribute(command)
            case "resend":
                return await self._send(command)
            case "confirm":
                self.survivors = list(command.confirm.names)
                return pb.Reply(signature=masking.confirm(command.confirm.names))
            case "reveal":
                self.over = True
                return pb.Reply(by_silo=pb.BySilo(values=masking.reveal(command.reveal.values)))
        raise ProtocolError("the command is no step of a masked sum")


class CkksAttempt(Attempt[CkksSilo]):
    async def answer(self, command: pb.Command) -> pb.Reply:
        ckks = self._scheme
        match command.WhichOneof("order"):
            case "make_key":
                key, boxes = ckks.make_key(_keys(command.make_key))
                return pb.Reply(made_key=pb.MadeKey(key=pb.SharedKey(**vars(key)), boxes=boxes))
            case "open_key":
                key, box = SharedKey.from_message(command.open_key.key), command.open_key.box
                return pb.Reply(complaints=pb.Silos(names=ckks.open(key, box)))
            case "encrypt":
                ckks.accept(command.encrypt)
                return await self._contribute(command)
            case "resend":
                return await self._send(command)
            case "agree":
                asked = command.agree
                agreement = Agreement(
                    survivors=frozenset(asked.survivors),
                    ciphertexts=asked.ciphertexts,
                    tag=asked.tag,
                )
                self.survivors = list(asked.survivors)
                return pb.Reply(signature=ckks.confirm(agreement))
            case "decrypt":
                self.over = True
                return await self._decrypt(ckks, command)
        raise ProtocolError("the command is no step of a CKKS sum")

    async def _decrypt(self, ckks: CkksSilo, command: pb.Command) -> pb.Reply:
        ciphertexts = await self._transfers.download_sum(command, limit=ckks.largest_sum)
        encoded = await asyncio.to_thread(ckks.decrypt, command.decrypt.signatures, ciphertexts)
        total = encoded.astype("<u4", copy=False).tobytes()
        if command.decrypt.send_sum:
            await self._transfers.upload(chunks.frame(chunks.cut(total), command.id))
        return pb.Reply(sum_digest=await asyncio.to_thread(digest_of, [total]))


def attempt_for(
    scheme: Scheme,
    terms: Terms,
    silo: str,
    identity: Identity,
    transfers: Transfers,
    release: Callable[[], tuple[EncodedVector, Head]],
) -> MaskingAttempt | CkksAttempt:
    match scheme:
        case "masking":
            return MaskingAttempt(MaskingSilo(terms, silo, identity), transfers, release)
        case "ckks":
            return CkksAttempt(CkksSilo(terms, silo, identity), transfers, release)
        case _:
            assert_never(scheme)


def _keys(listed: pb.KeyList) -> dict[str, Keys]:
    return {
        silo: Keys(k.seal_key, k.mask_key, k.seed_commitment, k.signature)
        for silo, k in listed.keys.items()
    }
