"""Secure aggregation by pairwise masking (Bonawitz et al., CCS 2017), for an active adversary.

`silo` and `coordinator` are the two sides, as state machines without I/O. `masks` derives and
applies the masks, and `parcel` carries the Shamir shares with which they are removed.
docs/explanation/secure-aggregation.md lists the messages.
"""

from rescind_crypto.secagg.masking.coordinator import BadDealerError, MaskingCoordinator
from rescind_crypto.secagg.masking.silo import MaskingSilo

__all__ = ["BadDealerError", "MaskingCoordinator", "MaskingSilo"]
