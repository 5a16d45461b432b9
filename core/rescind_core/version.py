"""Rescind's version, and which versions can work together."""

from rescind_core.errors import RescindError

VERSION = "0.3.0"


def require_same_release(theirs: str | None, *, they: str, we: str) -> None:
    """Raise `VersionError` if the other party's version differs in its first two numbers.

    `theirs` is None for a party that states no version, which means one before 0.3.
    """
    if theirs is None or theirs.split(".")[:2] != VERSION.split(".")[:2]:
        raise VersionError(
            f"The versions differ: {they} runs Rescind {theirs or 'older than 0.3'}, and {we} "
            f"runs {VERSION}.",
            "Upgrade the older one, and start it again. `rescind --version` shows what is "
            "installed, and CHANGELOG.md has the steps.",
        )


class VersionError(RescindError):
    """Two parties run versions that cannot work together."""
