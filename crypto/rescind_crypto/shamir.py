"""Shamir's secret sharing (1979) for 32-byte secrets."""

import functools
import math
import secrets
from collections.abc import Iterable, Mapping

PRIME = 2**256 + 297
"""The smallest prime above every secret."""
SECRET_BYTES = 32
SHARE_BYTES = 33


def split(secret: bytes, points: Iterable[int], threshold: int) -> dict[int, bytes]:
    """Return a share for each point. Any `threshold` give the secret, and fewer reveal nothing."""
    coefficients = [secrets.randbelow(PRIME) for _ in range(threshold - 1)]
    coefficients.append(int.from_bytes(secret, "big"))
    shares = {}
    for point in points:
        if point < 1:
            raise ValueError("points start at 1: the share at 0 is the secret")
        value = 0
        for coefficient in coefficients:
            value = (value * point + coefficient) % PRIME
        shares[point] = value.to_bytes(SHARE_BYTES, "big")
    return shares


def combine(shares: Mapping[int, bytes]) -> bytes:
    """Interpolate at zero. A wrong share gives a wrong secret, so the caller must check it."""
    weighted = zip(_lagrange_weights(tuple(shares)), shares.values(), strict=True)
    value = sum(weight * int.from_bytes(share, "big") for weight, share in weighted) % PRIME
    return value.to_bytes(SHARE_BYTES, "big")[-SECRET_BYTES:]


@functools.lru_cache(maxsize=1)  # One sum opens all its secrets from the same points.
def _lagrange_weights(points: tuple[int, ...]) -> tuple[int, ...]:
    return tuple(
        math.prod(other for other in points if other != point)
        * pow(math.prod(other - point for other in points if other != point), -1, PRIME)
        % PRIME
        for point in points
    )
