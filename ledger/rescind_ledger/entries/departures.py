"""When a silo has left a job. Silos, the coordinator and the verifier all ask here."""

from collections.abc import Collection, Mapping


def authorised(roster: Collection[str], signers: Mapping[str, Collection[str]]) -> set[str]:
    """Of the silos whose erasure was requested, each with who signed, return those that are out.

    A silo may always leave. To remove one takes all who remain, and they must be a majority of
    those who are members by then, or a single silo could remove all others.
    """
    leaving = {silo for silo in signers if silo in roster and silo in signers[silo]}
    voters = set(roster)
    while removed := _removed(voters - leaving, voters, signers):
        voters -= removed
    return leaving | (set(roster) - voters)


def _removed(
    members: set[str], voters: set[str], signers: Mapping[str, Collection[str]]
) -> set[str]:
    """Return those whom the other members remove together.

    The signature of a silo that has left by its own word still counts, or its leaving would bring
    back a silo that was out.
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
