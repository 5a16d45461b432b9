"""What a dealer sends each holder: commitments to two shares, then the shares, sealed.

The coordinator reads the commitments, and the holder checks them. So a wrong share that is revealed
is the holder's doing, and right shares that give no secret are the dealer's.
"""

from typing import NamedTuple

from rescind_core.errors import ProtocolError
from rescind_crypto import shamir
from rescind_crypto.secagg.attempt import boxes
from rescind_crypto.secagg.attempt.terms import commit

_COMMITMENT = 32
BYTES = 2 * _COMMITMENT + 2 * shamir.SHARE_BYTES + boxes.OVERHEAD


class Pair(NamedTuple):
    """Shares, or commitments to them. Both shares together would unmask their dealer."""

    of_mask_key: bytes
    of_seed: bytes

    def needed(self, *, survived: bool) -> bytes:
        return self.of_seed if survived else self.of_mask_key


def pack(key: bytes, shares: Pair) -> bytes:
    return b"".join(map(commit, shares)) + boxes.seal(key, b"".join(shares))


def commitments(parcel: bytes) -> Pair:
    return Pair(parcel[:_COMMITMENT], parcel[_COMMITMENT : 2 * _COMMITMENT])


def unpack(key: bytes, parcel: bytes) -> Pair:
    content = boxes.unseal(key, parcel[2 * _COMMITMENT :])
    shares = Pair(content[: shamir.SHARE_BYTES], content[shamir.SHARE_BYTES :])
    if Pair(*map(commit, shares)) != commitments(parcel):
        raise ProtocolError("the shares are not those committed to")
    return shares
