"""When a silo has left a job. Silos, the coordinator and the verifier all ask here."""

from collections.abc import Collection, Mapping


def authorised(roster: Collection[str], signers: Mapping[str, Collection[str]]) -> set[str]:
    """Of the silos whose erasure was requested, each with who signed, return those that are out.

    A silo may always leave. To remove one takes all who remain, and they must be a majority, or a
    single silo could remove all others.
    """
    leaving = {silo for silo in signers if silo in roster and silo in signers[silo]}
    staying = set(roster) - leaving
    removed = staying & signers.keys()
    while refused := {
        silo
        for silo in removed
        if not staying - removed <= set(signers[silo])
        or 2 * len(set(roster) & set(signers[silo])) <= len(staying)
    }:
        removed -= refused
    return leaving | removed
