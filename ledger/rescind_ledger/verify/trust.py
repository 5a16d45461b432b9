"""Checking an export's signers against fingerprints that the auditor trusts.

Without this, a valid export proves little: anyone can sign a whole one with keys of their own.
"""

import re
from collections.abc import Iterable

from rescind_core.errors import InputError, RescindError
from rescind_ledger.export.exported_chain import VerificationError
from rescind_ledger.verify.verifier import Verified

COORDINATOR = "(coordinator)"
"""The coordinator's name in a list of trusted signers. No silo can have this name."""

Trusted = set[tuple[str | None, str]]
"""Pairs of a name and a fingerprint. If the name is None, the key may sign as any party."""

_LINE = re.compile(r"(?:(.*?)[\s=:,;]+)?([0-9a-fA-F]{64})")


def read_trusted(lines: Iterable[str], source: str) -> Trusted:
    """Parse lines of the form `[NAME] FINGERPRINT`. Blank lines and # comments are skipped."""
    trusted: Trusted = set()
    for number, line in enumerate(map(str.strip, lines), start=1):
        if found := None if line.startswith("#") else _LINE.fullmatch(line):
            trusted.add((found[1] or None, found[2].lower()))
        elif line and not line.startswith("#"):
            raise InputError(
                f"{source} {number} is no fingerprint.",
                f"Write its 64 hexadecimal digits, after the silo's name or {COORDINATOR} "
                "if you like.",
            )
    return trusted


def require_trusted(audit: Verified, trusted: Trusted) -> None:
    if not trusted:
        raise InputError(
            "The list of trusted signers is empty.",
            "Put a fingerprint on each line of --trust-file, or give one with --trust.",
        )
    chains = {COORDINATOR: audit.evidence.log, **audit.evidence.ledgers}
    seen = set()
    for name, chain in chains.items():
        if chain is None:
            continue
        fingerprint = chain.signer.fingerprint
        plain = name.strip("()") if name.strip("()") not in chains else name
        if not {(name, fingerprint), (plain, fingerprint), (None, fingerprint)} & trusted:
            raise RescindError(
                f"Verification failed at {chain.file}: your list does not trust its signer "
                f"{fingerprint} as {name}.",
                "Confirm that fingerprint and name with the party itself. If they are not its own, "
                "the export is forged.",
            )
        if fingerprint in seen:
            raise VerificationError(chain.file, "its signer has also signed as another party")
        seen.add(fingerprint)
