"""The secure sum under CKKS (Cheon et al., 2017), with one key that the silos share.

Both sides are state machines without I/O. docs/explanation/secure-aggregation.md lists the messages.
"""

from rescind_crypto.secagg.ckks.coordinator import CkksCoordinator
from rescind_crypto.secagg.ckks.messages import Agreement, SharedKey
from rescind_crypto.secagg.ckks.silo import CkksSilo, WrongSumError

__all__ = ["Agreement", "CkksCoordinator", "CkksSilo", "SharedKey", "WrongSumError"]
