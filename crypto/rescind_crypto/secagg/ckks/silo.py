"""A silo's side of one CKKS sum. It trusts nothing that the coordinator says."""

import dataclasses
import os
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

from cryptography.hazmat.primitives import constant_time
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey

from rescind_core.errors import ProtocolError
from rescind_crypto.fixed_point import EncodedVector
from rescind_crypto.identity import Identity
from rescind_crypto.secagg.attempt import boxes
from rescind_crypto.secagg.attempt.steps import SiloSteps, Step
from rescind_crypto.secagg.attempt.terms import Keys, Terms, commit
from rescind_crypto.secagg.ckks import mac
from rescind_crypto.secagg.ckks.cipher import Cipher, new_key, polynomial_bytes
from rescind_crypto.secagg.ckks.messages import SECRET_BYTES, Agreement, SharedKey, digest_of
from rescind_crypto.secagg.ckks.packing import Packing


class WrongSumError(ProtocolError):
    """The decrypted sum fails its MAC, so it is not the sum of the agreed survivors' vectors."""


@dataclass(frozen=True, repr=False)
class _HeldKey:
    transcript: bytes
    secret: bytes
    cipher: Cipher


class CkksSilo:
    """Send `keys`, and then call the methods in the order in which they are defined.

    Only the silo that is chosen as the maker calls `make_key`. If its boxes are bad, another silo
    makes a key, and `open` is called again. `pieces` may be repeated. Every other method runs once.
    """

    _key: _HeldKey
    _vector: EncodedVector
    _agreement: Agreement

    def __init__(self, terms: Terms, name: str, identity: Identity) -> None:
        self._terms = terms
        self._name = name
        self._identity = identity
        self._steps = SiloSteps(Step.OPENING)
        self._packing = Packing(parties=len(terms.roster), length=terms.length)
        self._seal_key = X25519PrivateKey.generate()
        public = self._seal_key.public_key().public_bytes_raw()
        self.keys = terms.sign_keys(name, identity, (public, b"", b""))
        self._has_made = False
        self._offered: dict[str, _HeldKey | None] = {}  # By maker.

    @property
    def largest_sum(self) -> int:
        """The most bytes that the encrypted sum may take."""
        return 2 * polynomial_bytes(self._packing) * self._packing.ciphertexts

    def make_key(self, keys: Mapping[str, Keys]) -> tuple[SharedKey, dict[str, bytes]]:
        """Check everyone's keys, and return a fresh shared key with a box for each of them."""
        with self._steps.take(Step.OPENING, then=Step.OPENING):
            if self._has_made:
                raise ProtocolError("this silo has already made a key")
            self._has_made = True
            self._terms.check_key_list(keys, self._name, self.keys)
            secret = os.urandom(SECRET_BYTES)
            key = SharedKey(
                maker=self._name,
                seal_key=self.keys.seal_key,
                commitment=commit(secret),
                wrapped=boxes.seal(self._wrapping(secret), new_key(self._packing)),
            )
            transcript = key.transcript(self._terms)
            sealed = {
                silo: boxes.seal(self._box_key(theirs.seal_key, transcript, silo), secret)
                for silo, theirs in keys.items()
            }
            signature = self._identity.sign("shared key", transcript)
            return dataclasses.replace(key, signature=signature), sealed

    def open(self, key: SharedKey, box: bytes) -> list[str]:
        """Decrypt and keep an offered key. Return the complaints: its maker if that fails."""
        with self._steps.take(Step.OPENING, then=Step.OPENING):
            key.verify(self._terms)
            if key.maker in self._offered:
                raise ProtocolError("this maker's key was already offered")
            self._offered[key.maker] = None
            with suppress(ProtocolError):
                self._offered[key.maker] = self._unwrap(key, box)
            return [] if self._offered[key.maker] else [key.maker]

    def accept(self, maker: str) -> None:
        """Choose that maker's key. This comes before the vector, so a refusal costs no budget."""
        with self._steps.take(Step.OPENING, then=Step.INPUT):
            if (held := self._offered.get(maker)) is None:
                raise ProtocolError("this silo holds no key of that maker")
            self._key = held

    def contribute(self, vector: EncodedVector) -> bytes:
        """Keep the vector for `pieces`, and return its MAC tag."""
        with self._steps.take(Step.INPUT, then=Step.CONFIRMATION):
            self._terms.require_length(vector)
            self._vector = vector
            return mac.tag(self._key.secret, self._key.transcript, vector, [self._name])

    def pieces(self) -> Iterator[bytes]:
        """Encrypt the vector, a ciphertext at a time."""
        with self._steps.take(Step.CONFIRMATION, then=Step.CONFIRMATION):
            return self._key.cipher.encrypt(self._vector)

    def confirm(self, agreement: Agreement) -> bytes:
        """Sign the one sum that this silo will ever decrypt under this key."""
        with self._steps.take(Step.CONFIRMATION, then=Step.RESULT):
            self._terms.require_quorum(agreement.survivors, among=self._terms.roster)
            if self._name not in agreement.survivors:
                raise ProtocolError("this silo is not among the survivors")
            del self._vector
            self._agreement = agreement
            return self._identity.sign("agreement", agreement.transcript(self._key.transcript))

    def decrypt(
        self, signatures: Mapping[str, bytes], ciphertexts: Sequence[bytes]
    ) -> EncodedVector:
        """Return the decrypted sum, if enough survivors signed it and its MAC is valid."""
        with self._steps.take(Step.RESULT, then=Step.OVER):
            key, agreed = self._key, self._agreement
            transcript = agreed.transcript(key.transcript)
            self._terms.check_agreement(signatures, transcript, agreed.survivors)
            if digest_of(ciphertexts) != agreed.ciphertexts:
                raise ProtocolError("the ciphertexts are not the agreed sum")
            if len(ciphertexts) != self._packing.ciphertexts:
                raise ProtocolError("the sum does not have the agreed length")
            total = key.cipher.decrypt(ciphertexts)[: self._terms.length]
            tag = mac.tag(key.secret, key.transcript, total, agreed.survivors)
            if not constant_time.bytes_eq(tag, agreed.tag):
                raise WrongSumError("the sum does not match its tag")
            return total

    def _unwrap(self, key: SharedKey, box: bytes) -> _HeldKey:
        transcript = key.transcript(self._terms)
        secret = boxes.unseal(self._box_key(key.seal_key, transcript, self._name), box)
        if commit(secret) != key.commitment:
            raise ProtocolError("the secret is not the one committed to")
        cipher = Cipher(boxes.unseal(self._wrapping(secret), key.wrapped), self._packing)
        return _HeldKey(transcript, secret, cipher)

    def _box_key(self, peer_key: bytes, transcript: bytes, holder: str) -> bytes:
        return boxes.derive(boxes.agree(self._seal_key, peer_key), "key box", transcript, holder)

    def _wrapping(self, secret: bytes) -> bytes:
        return boxes.derive(secret, "key wrapping", self._terms.digest)
