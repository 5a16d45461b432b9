"""Secure aggregation by pairwise masks: the coordinator's messages, in order."""

import asyncio

from rescind_coordinator.aggregation.exchange import Aggregator, Exchange
from rescind_crypto.fixed_point import EncodedVector
from rescind_crypto.secagg.masking import BadDealerError, MaskingCoordinator
from rescind_proto import pb


class MaskingAggregator(Aggregator):
    steps = {
        "share": "dealing shares",
        "open": "checking shares",
        "mask": "computing and sending masked vectors",
        "confirm": "agreeing on the survivors",
        "reveal": "unmasking the sum",
    }

    def upload_bytes(self, silos: int, length: int) -> int:
        return 4 * length

    async def sum(self, exchange: Exchange) -> EncodedVector:
        silos, masking = exchange.silos, MaskingCoordinator(exchange.terms)
        await silos.ask(
            pb.Command(share=await exchange.begin(masking)),
            lambda silo, reply: masking.add_parcels(silo, reply.by_silo.values),
        )
        parcels = masking.close_parcels()
        await silos.ask(
            lambda silo: pb.Command(open=pb.BySilo(values=parcels[silo])),
            lambda silo, reply: masking.add_complaints(silo, reply.complaints.names),
        )
        silos.settle(masking.disputes)
        await exchange.collect(
            pb.Command(mask=pb.Silos(names=masking.close_complaints())),
            masking.inputs,
            lambda silo, _: masking.inputs.finish(silo),
        )
        await silos.ask(
            pb.Command(confirm=pb.Silos(names=masking.close_inputs())),
            lambda silo, reply: masking.add_confirmation(silo, reply.signature),
        )
        await silos.ask(
            pb.Command(reveal=pb.BySilo(values=masking.close_confirmations())),
            lambda silo, reply: masking.add_revealed(silo, reply.by_silo.values),
        )
        try:
            return await asyncio.to_thread(masking.unmask)
        except BadDealerError as error:
            # Every silo has paid for this attempt, so keep the dealer out of the next.
            silos.bar(error.dealer, "dealt shares that do not give its secret")
            raise
