"""The limits on guessing passwords, made so that a stranger cannot lock a user out.

With one limit for each name, whoever uses it up keeps its owner out. So a browser that has signed
in before keeps a mark, and its guesses count against a limit that no stranger can touch. OWASP
calls such a mark a device cookie. It opens nothing by itself.
"""

import ipaddress
import secrets
from collections.abc import Hashable

from rescind_coordinator.auth.rate_limit import RateLimit
from rescind_coordinator.storage.tables import UserRow
from rescind_crypto.hashing import bind, content_digest
from rescind_crypto.identity import Identity

Network = ipaddress.IPv4Network | ipaddress.IPv6Network


class Attempt:
    """One try of a password. It counts before it is checked, so that many at once gain nothing."""

    def __init__(self, *limits: tuple[RateLimit, Hashable], by_a_stranger: bool) -> None:
        self._limits, self.by_a_stranger = limits, by_a_stranger

    def is_admitted(self) -> bool:
        """Count it against all of its limits, or against none."""
        for counted, (limit, key) in enumerate(self._limits):
            if not limit.admits(key):
                self._refund(counted)
                return False
        return True

    def was_right(self) -> None:
        self._refund(len(self._limits))

    def _refund(self, counted: int) -> None:
        for limit, key in self._limits[:counted]:
            limit.refund(key)


class Guesses:
    """A name's limits are kept by its password's hash too, so that a reset ends any lockout."""

    def __init__(self, identity: Identity) -> None:
        self._identity = identity
        self._by_source = RateLimit(burst=5, per_second=1 / 180)
        # Twice as much, so that no single address can use it up. It holds if addresses are forged.
        self._by_all_strangers = RateLimit(burst=10, per_second=1 / 90)
        self._by_network = RateLimit(burst=30, per_second=1 / 30)

    def at_sign_in(
        self, name: str, user: UserRow | None, marks: list[str], network: Network | None
    ) -> Attempt:
        """`network` is None if a proxy hides it. Then no limit is shared between names."""
        account = name, user.password if user else None
        for mark in marks:
            expected = self._signed(name, mark.partition(".")[0])
            if secrets.compare_digest(_encoded(mark), _encoded(expected)):
                return Attempt((self._by_source, (account, mark)), by_a_stranger=False)
        limits: list[tuple[RateLimit, Hashable]] = [
            (self._by_source, (account, network)),
            (self._by_all_strangers, account),
        ]
        if network:
            limits.append((self._by_network, network))
        return Attempt(*limits, by_a_stranger=True)

    def in_a_session(self, user: UserRow) -> Attempt:
        account = user.name, user.password
        return Attempt((self._by_source, (account, "session")), by_a_stranger=False)

    def mark(self, user: UserRow) -> str:
        """Return the mark for this user's browsers.

        There is one for each password that they have had. So signing in many times collects no
        more guesses, and whoever knew an old password cannot use up the limit of the new mark.
        """
        return self._signed(user.name, bind("password", _encoded(user.password or "")).hex()[:8])

    def _signed(self, name: str, of_a_password: str) -> str:
        signature = self._identity.sign("known browser", _encoded(name), _encoded(of_a_password))
        return f"{of_a_password}.{content_digest(signature)[:32]}"


def network_of(address: str) -> Network | None:
    """Return what one caller commands: a single IPv4 address, or an IPv6 /64."""
    try:
        ip = ipaddress.ip_address(address)
    except ValueError:
        return None
    ip = getattr(ip, "ipv4_mapped", None) or ip
    return ipaddress.ip_network((ip.packed, min(ip.max_prefixlen, 64)), strict=False)


def _encoded(text: str) -> bytes:
    return text.encode(errors="replace")
