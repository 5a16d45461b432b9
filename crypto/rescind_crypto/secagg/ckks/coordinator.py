"""The coordinator's side of one CKKS sum. It never has the key."""

from collections.abc import Collection, Iterator, Mapping

import numpy as np

from rescind_core.errors import ProtocolError
from rescind_crypto.fixed_point import EncodedVector
from rescind_crypto.hashing import bind
from rescind_crypto.secagg.attempt import boxes
from rescind_crypto.secagg.attempt.disputes import Disputes
from rescind_crypto.secagg.attempt.inputs import Inputs
from rescind_crypto.secagg.attempt.steps import CoordinatorSteps, Step
from rescind_crypto.secagg.attempt.terms import Keys, Terms
from rescind_crypto.secagg.ckks import mac
from rescind_crypto.secagg.ckks.cipher import EncryptedTotal, polynomial_bytes
from rescind_crypto.secagg.ckks.messages import SECRET_BYTES, Agreement, SharedKey, digest_of
from rescind_crypto.secagg.ckks.packing import Packing


class CkksCoordinator:
    """In each step, `add_…` takes one silo's message, and `close_…` ends the step.

    After a `ProtocolError` from `add_…`, that silo counts as dropped, and the others go on.
    """

    _key: SharedKey
    _agreement: Agreement

    def __init__(self, terms: Terms) -> None:
        self._terms = terms
        self._steps = CoordinatorSteps(terms)
        self._keys: dict[str, Keys] = {}
        self._opened: set[str] = set()
        self.disputes = Disputes()
        self._packing = Packing(parties=len(terms.roster), length=terms.length)
        self._total = EncryptedTotal(self._packing)
        self.inputs = Inputs(self._steps, self._total)
        self._tags: dict[str, bytes] = {}
        self._signatures: dict[str, bytes] = {}
        self._digests: dict[str, bytes] = {}  # By silo: the digest of the sum that it decrypted.
        self._sent: dict[bytes, bytes] = {}  # The latest sum that was sent, by its digest.

    def in_turn(self, silos: Collection[str]) -> list[str]:
        """Return the silos in an order that changes with each attempt.

        That rotates who makes the key and who decrypts.
        """
        return sorted(silos, key=lambda silo: bind("turn", self._terms.digest, silo.encode()))

    def add_keys(self, silo: str, keys: Keys) -> None:
        self._steps.receive(Step.KEYS, silo)
        self._terms.check_keys(silo, keys)
        if keys.mask_key or keys.seed_commitment:
            raise ProtocolError("the keys are not of the right size")
        boxes.require_usable(keys.seal_key)
        self._keys[silo] = keys

    def close_keys(self) -> dict[str, Keys]:
        self._steps.close(Step.KEYS, self._keys, then=Step.DEALING)
        return dict(self._keys)

    def add_key(self, silo: str, key: SharedKey, sealed: Mapping[str, bytes]) -> None:
        """Take the shared key and its boxes from the silo that made it, to relay to the others."""
        self._steps.receive(Step.DEALING, silo)
        key.verify(self._terms)
        if (
            (key.maker, key.seal_key) != (silo, self._keys[silo].seal_key)
            or len(key.commitment) != 32
            or len(key.wrapped) > polynomial_bytes(self._packing)
        ):
            raise ProtocolError("the shared key is malformed")
        sizes = {holder: len(box) for holder, box in sealed.items()}
        if sizes != dict.fromkeys(self._keys, SECRET_BYTES + boxes.OVERHEAD):
            raise ProtocolError("the boxes are not one of the right size for each silo")
        self._key, self._opened = key, set()
        self._steps.open(Step.OPENING, self._keys)

    def add_complaints(self, silo: str, dealers: Collection[str]) -> None:
        self._steps.receive(Step.OPENING, silo)
        if not set(dealers) <= {self._key.maker}:
            raise ProtocolError("a complaint names a silo that dealt nothing")
        self.disputes.add(silo, dealers)
        self._opened.add(silo)

    def close_complaints(self) -> bool:
        """Return whether the key is accepted. If not, another silo must make one."""
        leaving = self.disputes.settle()
        if self._key.maker in leaving:
            self._steps.close(Step.OPENING, self._opened, then=Step.DEALING)
            return False
        self._steps.close(Step.OPENING, self._opened - leaving.keys(), then=Step.INPUT)
        return True

    def add_tag(self, silo: str, tag: bytes) -> None:
        """Take the MAC tag that ends a silo's input."""
        if len(tag) != mac.TAG_BYTES:
            raise ProtocolError("the tag is not of the right size")
        self.inputs.finish(silo)
        self._tags[silo] = tag

    def close_inputs(self) -> Agreement:
        survivors = frozenset(self.inputs.close())
        self._agreement = Agreement(
            survivors=survivors,
            ciphertexts=digest_of(self.ciphertexts()),
            tag=mac.add(self._tags[silo] for silo in survivors),
        )
        return self._agreement

    def ciphertexts(self) -> Iterator[bytes]:
        return self._total.serialise()

    def add_confirmation(self, silo: str, signature: bytes) -> None:
        self._steps.receive(Step.CONFIRMATION, silo)
        signed = self._agreement.transcript(self._key.transcript(self._terms))
        self._terms.roster[silo].verify(signature, "agreement", signed)
        self._signatures[silo] = signature

    def close_confirmations(self) -> dict[str, bytes]:
        self._steps.close(Step.CONFIRMATION, self._signatures, then=Step.RESULT)
        return dict(self._signatures)

    @property
    def wants_sum(self) -> bool:
        """Whether the next silo to decrypt must send the sum itself.

        The second sends only a digest, which is enough if it confirms the first's sum.
        """
        return len(self._digests) != 1

    def add_decryption(self, silo: str, digest: bytes, total: bytes) -> None:
        self._steps.receive(Step.RESULT, silo)
        if self.wants_sum:
            if len(total) != 4 * self._terms.length or digest_of([total]) != digest:
                raise ProtocolError("the sum has the wrong length, or does not match its digest")
            self._sent = {digest: total}
        self._digests[silo] = digest

    def result(self) -> tuple[EncodedVector, list[str]] | None:
        """Return the sum and the silos that decrypted another, or None until two silos agree."""
        for digest, total in self._sent.items():
            dissenters = [silo for silo, found in self._digests.items() if found != digest]
            if len(self._digests) - len(dissenters) >= 2:
                return np.frombuffer(total, "<u4"), dissenters
        return None
