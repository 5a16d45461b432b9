"""The secure sum by pairwise masking (Bonawitz et al., CCS 2017), for an active adversary.

Both sides are state machines without I/O. docs/explanation/secure-aggregation.md lists the messages.
"""

from rescind_crypto.secagg.masking.coordinator import BadDealerError, MaskingCoordinator
from rescind_crypto.secagg.masking.silo import MaskingSilo

__all__ = ["BadDealerError", "MaskingCoordinator", "MaskingSilo"]
