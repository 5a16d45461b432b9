"""An amendment: a job's new roster and threshold, which every member approves by its digest."""

from pydantic import Field

from rescind_core.schema import Document, Hex32
from rescind_crypto.hashing import bind


class Amendment(Document):
    job_digest: Hex32
    previous: Hex32 | None
    """The digest of the amendment that was in force before, if any."""
    roster: dict[str, Hex32]
    """The identity key of each silo that was ever in the job, and of those that join."""
    departed: tuple[str, ...]
    """The silos of `roster` that were erased. Their keys stay, to check what they once signed."""
    joining: tuple[str, ...] = Field(min_length=1)
    threshold: int

    @property
    def members(self) -> list[str]:
        """The silos that must approve it, including those that join."""
        return sorted(self.roster.keys() - set(self.departed))

    @property
    def digest(self) -> str:
        keys = (f"{self.roster[silo]} {silo}" for silo in sorted(self.roster))
        lists = ("\n".join(names) for names in (keys, self.departed, self.joining))
        parts = (self.job_digest, self.previous or "", *lists, str(self.threshold))
        return bind("amendment", *(part.encode() for part in parts)).hex()
