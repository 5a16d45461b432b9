"""The noise modes: who adds the noise to a round of training."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

from rescind_core.kinds.risks import Risk

NoiseMode = Literal["local", "distributed", "central"]
StoredNoiseMode = Literal["nobody", "peers", "coordinator"]
"""How a ledger's field `trusts` stores each mode: as the party that is trusted to add noise."""


@dataclass(frozen=True, kw_only=True)
class NoiseFacts:
    stored_as: StoredNoiseMode
    protection: str
    """How an update is protected as it leaves the silo."""
    risk: Risk | None
    """The risk that each silo's policy must allow for this mode, if any."""
    assumption: str | None
    """What ε then assumes. The text is fixed, as the verifier compares certificates with it."""
    default_rounds: int


NOISE_MODES: Mapping[NoiseMode, NoiseFacts] = {  # From the least trust to the most.
    "local": NoiseFacts(
        stored_as="nobody",
        protection="Noised at the silo",
        risk=None,
        assumption=None,
        default_rounds=20,
    ),
    "distributed": NoiseFacts(
        stored_as="peers",
        protection="Noised in shares by all silos",
        risk="distributed-noise",
        assumption=(
            "Each silo added only a share of the training noise. ε holds if no more than "
            "{colluders} of the other silos left out or disclosed theirs."
        ),
        default_rounds=200,
    ),
    "central": NoiseFacts(
        stored_as="coordinator",
        protection="Clipped; noised only by the coordinator",
        risk="central-noise",
        assumption=(
            "ε rests on trust in the coordinator, which saw the sums of updates without noise, "
            "and was to add it. Against the coordinator there is no guarantee."
        ),
        default_rounds=10,
    ),
}

FROM_STORED: Mapping[StoredNoiseMode, NoiseMode] = {
    facts.stored_as: mode for mode, facts in NOISE_MODES.items()
}
