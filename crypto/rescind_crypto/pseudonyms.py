"""Keyed hashes of persons' ids. Neither the key nor a hash ever leaves the silo."""

from cryptography.hazmat.primitives import hashes, hmac

from rescind_crypto.hashing import bind_last


class Pseudonyms:
    def __init__(self, key: bytes, dataset: str) -> None:
        self._mac = hmac.HMAC(key, hashes.SHA256())
        domains = ("suppression tag", "position", "likeness")
        self._bind = {domain: bind_last(domain, dataset.encode()) for domain in domains}

    def tag(self, person: str) -> str:
        """Return the hash that stands for the person on the suppression list."""
        return self._hash("suppression tag", person).hex()

    def position(self, person: str) -> float:
        """Return the person's fixed pseudorandom position in [0, 1).

        It decides whether they are in the holdout, and their shard and slice.
        """
        return (int.from_bytes(self._hash("position", person)[:8], "big") >> 11) * 2.0**-53

    def likeness(self, form: str) -> int:
        """Return a short hash of a normalised id, used to find other spellings of the same id."""
        return int.from_bytes(self._hash("likeness", form)[:8], "big")

    def _hash(self, domain: str, person: str) -> bytes:
        mac = self._mac.copy()
        mac.update(self._bind[domain](person.encode()))
        return mac.finalize()
