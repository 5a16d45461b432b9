"""Secure aggregation by CKKS encryption (Cheon et al., 2017), under one key that the silos share.

`silo` and `coordinator` are the two sides, as state machines without I/O, and `messages` has what
silos sign. `packing` fits the vector into ciphertexts, `cipher` calls SEAL, and `mac` authenticates
the sum. docs/explanation/secure-aggregation.md lists the messages.
"""

from rescind_crypto.secagg.ckks.coordinator import CkksCoordinator
from rescind_crypto.secagg.ckks.messages import Agreement, SharedKey
from rescind_crypto.secagg.ckks.silo import CkksSilo, WrongSumError

__all__ = ["Agreement", "CkksCoordinator", "CkksSilo", "SharedKey", "WrongSumError"]
