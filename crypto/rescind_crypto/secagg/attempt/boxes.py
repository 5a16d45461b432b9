"""Boxes: secrets that one silo encrypts to another, for the coordinator to relay.

The key comes from X25519 and HKDF-SHA-256, and the cipher is AES-GCM. "Seal" here means to encrypt,
and has nothing to do with sealing an erasure.
"""

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from rescind_core.errors import ProtocolError
from rescind_crypto.hashing import bind

OVERHEAD = 16
"""The bytes that a box adds to its content: the AES-GCM tag."""
_NONCE = bytes(12)  # A fixed nonce is safe, as each key encrypts one message, in one direction.


def agree(own: X25519PrivateKey, peer: bytes) -> bytes:
    """Return the X25519 shared secret with a peer's public key."""
    try:
        return own.exchange(X25519PublicKey.from_public_bytes(peer))
    except ValueError:
        raise ProtocolError("a public key is not a usable X25519 point") from None


def require_usable(key: bytes) -> None:
    """Refuse an invalid or low-order public key. If it were relayed, every peer would abort."""
    agree(X25519PrivateKey.generate(), key)


def derive(secret: bytes, domain: str, transcript: bytes, *silos: str) -> bytes:
    """Derive a 256-bit key that is bound to a domain, the transcript and these silos."""
    info = bind(domain, transcript, *(name.encode() for name in silos))
    return HKDF(hashes.SHA256(), length=32, salt=None, info=info).derive(secret)


def seal(key: bytes, content: bytes) -> bytes:
    return AESGCM(key).encrypt(_NONCE, content, None)


def unseal(key: bytes, box: bytes) -> bytes:
    try:
        return AESGCM(key).decrypt(_NONCE, box, None)
    except InvalidTag:
        raise ProtocolError("an encrypted secret from another silo cannot be decrypted") from None
