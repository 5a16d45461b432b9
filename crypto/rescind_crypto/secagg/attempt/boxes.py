"""Secrets that one silo seals to another, for the coordinator to carry."""

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives import hashes
from cryptography.hazmat.primitives.asymmetric.x25519 import X25519PrivateKey, X25519PublicKey
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from cryptography.hazmat.primitives.kdf.hkdf import HKDF

from rescind_core.errors import ProtocolError
from rescind_crypto.hashing import bind

OVERHEAD = 16
"""The AES-GCM tag."""
_NONCE = bytes(12)  # Each key seals one message, in one direction.


def agree(own: X25519PrivateKey, peer: bytes) -> bytes:
    try:
        return own.exchange(X25519PublicKey.from_public_bytes(peer))
    except ValueError:
        raise ProtocolError("a public key is not a usable X25519 point") from None


def require_usable(key: bytes) -> None:
    """One bad point, passed on, would stop every peer."""
    agree(X25519PrivateKey.generate(), key)


def derive(secret: bytes, domain: str, transcript: bytes, *silos: str) -> bytes:
    info = bind(domain, transcript, *(name.encode() for name in silos))
    return HKDF(hashes.SHA256(), length=32, salt=None, info=info).derive(secret)


def seal(key: bytes, content: bytes) -> bytes:
    return AESGCM(key).encrypt(_NONCE, content, None)


def unseal(key: bytes, box: bytes) -> bytes:
    try:
        return AESGCM(key).decrypt(_NONCE, box, None)
    except InvalidTag:
        raise ProtocolError("a box does not open") from None
