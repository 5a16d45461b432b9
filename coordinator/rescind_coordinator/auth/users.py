"""The console's users: names, roles and passwords. `rescind operator set-user` makes the first."""

import os
import unicodedata
from typing import Literal, get_args

from cryptography.exceptions import InvalidKey
from cryptography.hazmat.primitives.kdf.argon2 import Argon2id

from rescind_core.errors import InputError
from rescind_crypto.hashing import content_digest

SHELL = "shell:"
"""The prefix of a command-line user's name in the log. No console user's name has a colon."""
_SHORTEST, _LONGEST = 12, 1024


UserRole = Literal["auditor", "operator", "administrator"]
"""Each may do all that the one before may."""


def includes(role: UserRole, needed: UserRole) -> bool:
    roles = get_args(UserRole)
    return roles.index(role) >= roles.index(needed)


def normal_name(name: str) -> str:
    return unicodedata.normalize("NFC", name).strip().lower()


def of_a_subject(subject: str) -> str:
    """Return the name for a single-sign-on user without a verified e-mail address.

    It is a hash, because OpenID Connect's subjects are case-sensitive and user names are not.
    """
    return f"sso-{content_digest(subject.encode(errors='replace'))[:32]}"


def require_name(name: str) -> str:
    name = normal_name(name)
    if not (0 < len(name) <= 254 and name.isprintable()) or ":" in name:
        raise InputError(
            f"{name[:80]!r} cannot be a user's name.",
            "Use up to 254 printable characters and no colon. An e-mail address will do.",
        )
    return name


def hash_password(password: str) -> str:
    if not _SHORTEST <= len(password) <= _LONGEST:
        raise InputError(
            f"A password needs {_SHORTEST} to {_LONGEST} characters.",
            "Choose another. Several unrelated words make a good one.",
        )
    # RFC 9106's second recommended setting.
    argon2 = Argon2id(salt=os.urandom(16), length=32, iterations=3, lanes=4, memory_cost=1 << 16)
    return argon2.derive_phc_encoded(_encoded(password))


def is_password(password: str, hashed: str | None) -> bool:
    """Return whether it matches. Without a hash it takes as long, to hide which users exist."""
    if hashed is None:
        hash_password("x" * _SHORTEST)
        return False
    try:
        Argon2id.verify_phc_encoded(_encoded(password), hashed)
    except InvalidKey:
        return False
    return True


def _encoded(password: str) -> bytes:
    return unicodedata.normalize("NFKC", password).encode(errors="replace")
