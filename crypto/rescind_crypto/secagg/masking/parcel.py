"""A dealer's parcel for one holder: commitments to two Shamir shares, and the shares, encrypted.

The coordinator reads the commitments, and the holder checks them. That assigns the blame: if a
revealed share does not match its commitment, the holder is at fault, and if matching shares do not
reconstruct the secret, the dealer is.
"""

from typing import NamedTuple

from rescind_core.errors import ProtocolError
from rescind_crypto import shamir
from rescind_crypto.secagg.attempt import boxes
from rescind_crypto.secagg.attempt.terms import commit

_COMMITMENT = 32
BYTES = 2 * _COMMITMENT + 2 * shamir.SHARE_BYTES + boxes.OVERHEAD


class Pair(NamedTuple):
    """The shares of a dealer's two secrets, or commitments to them."""

    of_mask_key: bytes
    of_seed: bytes

    def needed(self, *, survived: bool) -> bytes:
        """Return the one that unmasking needs. Revealing both secrets would expose the dealer."""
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
