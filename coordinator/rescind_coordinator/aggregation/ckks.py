"""Secure aggregation by CKKS encryption: the coordinator's messages, in order."""

import asyncio
from collections.abc import Mapping

from rescind_coordinator.aggregation.exchange import Aggregator, Exchange
from rescind_coordinator.connections.connection import Bulk
from rescind_coordinator.connections.session import Session
from rescind_core.errors import ProtocolError
from rescind_crypto.fixed_point import EncodedVector
from rescind_crypto.secagg.ckks import CkksCoordinator, SharedKey
from rescind_crypto.secagg.ckks.cipher import polynomial_bytes
from rescind_crypto.secagg.ckks.packing import Packing
from rescind_proto import pb


class CkksAggregator(Aggregator):
    steps = {
        "make_key": "making the shared key",
        "open_key": "checking the shared key",
        "encrypt": "computing and sending encrypted vectors",
        "agree": "agreeing on the survivors",
        "decrypt": "decrypting the sum",
    }

    def upload_bytes(self, silos: int, length: int) -> int:
        packing = Packing(parties=silos, length=length)
        return packing.ciphertexts * polynomial_bytes(packing)

    async def sum(self, exchange: Exchange) -> EncodedVector:
        silos, ckks = exchange.silos, CkksCoordinator(exchange.terms)
        keys = await exchange.begin(ckks)
        try:
            maker = await _distribute_key(silos, ckks, keys)
        finally:
            silos.settle(ckks.disputes)
        await exchange.collect(
            pb.Command(encrypt=maker), ckks.inputs, lambda silo, sent: ckks.add_tag(silo, sent.tag)
        )
        agreement = await asyncio.to_thread(ckks.close_inputs)
        await silos.ask(
            pb.Command(agree=pb.Agreement(**vars(agreement))),
            lambda silo, reply: ckks.add_confirmation(silo, reply.signature),
        )
        return await _decrypt(silos, ckks, ckks.close_confirmations(), exchange.terms.length)


async def _distribute_key(silos: Session, ckks: CkksCoordinator, keys: pb.KeyList) -> str:
    """Ask one silo after another for a key, until the others can open one. Return its maker."""
    made: dict[str, tuple[SharedKey, Mapping[str, bytes]]] = {}

    def take(silo: str, reply: pb.Reply) -> None:
        key = SharedKey.from_message(reply.made_key.key)
        ckks.add_key(silo, key, reply.made_key.boxes)
        made[silo] = key, reply.made_key.boxes

    async def offer(key: SharedKey, boxes: Mapping[str, bytes]) -> None:
        public = pb.SharedKey(**vars(key))
        await silos.ask(
            lambda silo: pb.Command(open_key=pb.KeyOffer(key=public, box=boxes[silo])),
            lambda silo, reply: ckks.add_complaints(silo, reply.complaints.names),
        )

    for maker in ckks.in_turn(keys.keys):
        await silos.ask(pb.Command(make_key=keys), take, only=maker)
        if maker in made:
            await offer(*made[maker])
            if ckks.close_complaints():
                return maker
    raise ProtocolError("no silo made a key that the others could open")


async def _decrypt(
    silos: Session, ckks: CkksCoordinator, signatures: Mapping[str, bytes], length: int
) -> EncodedVector:
    """Ask one silo after another, until two have found the same sum."""
    sent = bytearray()

    def bulk(silo: str) -> Bulk:
        take = sent.extend if ckks.wants_sum else None
        return Bulk(give=ckks.ciphertexts(), take=take, limit=4 * length)

    for decryptor in reversed(ckks.in_turn(signatures)):  # The first has made the key.
        await silos.ask(
            pb.Command(decrypt=pb.Decryption(signatures=signatures, send_sum=ckks.wants_sum)),
            lambda silo, reply: ckks.add_decryption(silo, reply.sum_digest, bytes(sent)),
            only=decryptor,
            bulk=bulk,
        )
        sent.clear()
        if result := ckks.result():
            total, dissenters = result
            silos.drop(dict.fromkeys(dissenters, "decrypted another sum than two others did"))
            return total
        if len(rejecting := [s for s, code in silos.refusals.items() if code == pb.WRONG_SUM]) == 2:
            for silo in rejecting:
                del silos.dropped[silo]  # They report the fault, and did not cause it.
            raise ProtocolError(
                "a silo's ciphertexts do not match its tag, and the encryption hides whose"
            )
    raise ProtocolError("no two silos decrypted the same sum")
