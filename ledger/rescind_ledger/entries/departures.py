"""Which silos have departed from a job. Silos, the coordinator and the verifier share this rule."""

from collections.abc import Collection, Mapping


def authorised(
    roster: Collection[str], signers: Mapping[str, Collection[str]], gone: Collection[str] = ()
) -> set[str]:
    """Return the silos whose erasure has enough signatures.

    `signers` maps each silo whose erasure was requested to the silos that signed that request. A
    silo may always erase itself. Erasing another needs the signature of every remaining silo, and
    the signers must be a majority of the members. Otherwise one silo could remove all others.

    `gone` are those that had departed before the latest amendment. They stay out, although the
    silos that joined then have signed nothing.
    """
    voters = set(roster) - set(gone)
    leaving = {silo for silo in signers if silo in voters and silo in signers[silo]}
    while removed := _removed(voters - leaving, voters, signers):
        voters -= removed
    return leaving | (set(roster) - voters)


def _removed(
    members: set[str], voters: set[str], signers: Mapping[str, Collection[str]]
) -> set[str]:
    """Return the members that the others have enough signatures to remove together.

    `voters` includes the silos that erased themselves. Their signatures still count, because
    otherwise their leaving would bring back a silo that they had helped to remove.
    """
    removed = members & signers.keys()
    while refused := {
        silo
        for silo in removed
        if not members - removed <= set(signers[silo])
        or 2 * len(voters & set(signers[silo])) <= len(members)
    }:
        removed -= refused
    return removed
