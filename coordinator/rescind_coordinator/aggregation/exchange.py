"""The steps that masking and CKKS share: exchanging keys, and collecting the silos' vectors."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import partial

from rescind_coordinator.connections.connection import Bulk
from rescind_coordinator.connections.session import Session
from rescind_crypto.fixed_point import EncodedVector
from rescind_crypto.secagg.attempt.inputs import Inputs
from rescind_crypto.secagg.attempt.terms import Keys, Terms
from rescind_crypto.secagg.ckks import CkksCoordinator
from rescind_crypto.secagg.masking import MaskingCoordinator
from rescind_ledger.entries.head import Head
from rescind_proto import pb


@dataclass(frozen=True, kw_only=True)
class Exchange:
    """The state of one attempt at a sum."""

    silos: Session
    task: pb.Task
    terms: Terms
    check_charge: Callable[[str, Head], None] = lambda silo, charge: None
    applied: Mapping[str, pb.Round] = field(default_factory=dict)
    """By silo: the latest round that used its update, so that it can keep its running total."""
    charges: dict[str, Head] = field(default_factory=dict)
    """By surviving silo: the ledger entry with which it paid for this sum."""

    async def begin(self, scheme: MaskingCoordinator | CkksCoordinator) -> pb.KeyList:
        """Send the task, and return the public keys of the silos that accept it."""

        def take(silo: str, reply: pb.Reply) -> None:
            k = reply.keys
            scheme.add_keys(silo, Keys(k.seal_key, k.mask_key, k.seed_commitment, k.signature))

        await self.silos.ask(
            lambda silo: pb.Command(begin=self.task, applied=self.applied.get(silo)), take
        )
        return pb.KeyList(keys={s: pb.Keys(**vars(k)) for s, k in scheme.close_keys().items()})

    async def collect(
        self, command: pb.Command, inputs: Inputs, finish: Callable[[str, pb.Input], None]
    ) -> None:
        """Add up the vectors as they arrive. If one breaks off midway, have the others resent."""

        def bulk(silo: str) -> Bulk:
            return Bulk(take=partial(inputs.add_piece, silo))

        def take(silo: str, reply: pb.Reply) -> None:
            charge = Head.from_message(reply.input.charge, self.terms.roster[silo])
            self.check_charge(silo, charge)
            finish(silo, reply.input)
            self.charges[silo] = charge

        self.silos.paying = self.silos.present
        await self.silos.ask(command, take, bulk=bulk)
        while inputs.spoiled:
            inputs.start_over()
            self.charges.clear()
            await self.silos.ask(pb.Command(resend=pb.Empty()), take, bulk=bulk)


class Aggregator(ABC):
    """The coordinator's side of one scheme."""

    steps: Mapping[str, str]
    """Its commands after `begin`, in order, each with what the status says of it."""

    @abstractmethod
    def upload_bytes(self, silos: int, length: int) -> int:
        """Return how many bytes one silo sends for a vector of this length."""

    @abstractmethod
    async def sum(self, exchange: Exchange) -> EncodedVector:
        """Run one attempt, and return the total of the survivors' vectors."""
