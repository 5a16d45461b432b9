"""The schemes of secure aggregation, and who can read what under each."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

Scheme = Literal["masking", "ckks"]


@dataclass(frozen=True, kw_only=True)
class SchemeFacts:
    protection: str
    """How an update is hidden as it leaves the silo, as the review of a job says it."""
    readers: str
    """Who learns a sum."""
    caveat: str | None
    """A warning, if fewer colluders than the threshold tolerates could read one silo's update."""
    allows_partial_noise: bool
    """Whether it may be used with distributed or central noise."""


SCHEMES: Mapping[Scheme, SchemeFacts] = {
    "masking": SchemeFacts(
        protection="masked",
        readers="The coordinator",
        caveat=None,
        allows_partial_noise=True,
    ),
    "ckks": SchemeFacts(
        protection="encrypted with CKKS",
        readers="The coordinator and the silos that decrypt",
        caveat="With CKKS, the coordinator and any one silo could together read each update.",
        allows_partial_noise=False,
    ),
}
