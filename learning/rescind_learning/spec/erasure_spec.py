"""The `erasure` section of a job file."""

from typing import Literal, Self

from pydantic import Field, model_validator

from rescind_core.kinds.methods import Method
from rescind_core.schema import Document
from rescind_learning.spec.fields import Count, Magnitude, Share


class Erasure(Document):
    """The `erasure` section. The planner chooses a value for each key that is left out."""

    method: Literal["auto", Method] = "auto"
    """The unlearning method for requests that name none. Where it does not fit a request, `auto`
    applies.
    """
    reserve: float | None = Field(default=None, ge=0.001, le=0.9)
    """The share of the training persons' budget that is kept back for unlearning. Default: 0.25."""
    runs: Count | None = None
    """How many unlearning runs the reserve pays for: this many for classes and silos, and as many
    again for persons and restrictions. Requests that wait together can share one run. With
    refreshes, each training has a reserve of its own.
    Default: 3; 1 with `retrain` or shards.
    """
    max_loss: float = Field(default=0.03, ge=0, le=10)
    """How much quality one unlearning run may cost before it is flagged: of AUROC for two classes,
    of accuracy for more, and of the C-index for survival. For regression, it is a share of the
    error.
    """
    rounds: Count | None = None
    """The number of rounds in one unlearning run. Each has five steps. Default: 2."""
    learning_rate: Magnitude | None = None
    """A fixed learning rate for all rounds of unlearning. It does not apply to FUSED for a person,
    whose steps follow from those of training.
    Default: chosen from the noise, and lowered from round to round.
    """
    layers: Count | None = None
    """How many of the top-ranked layers FUSED's adapter is spread over.
    Default: 2; 3 if the model has more than 3 layers.
    """
    density: Share | None = None
    """The adapter's size, as a fraction of all trained weights.
    Default: 0.075, but at least 512 weights, or three quarters of a smaller model; 0.3 for
    `scattering`.
    """
    shards: int | None = Field(default=None, ge=2, le=64)
    """Train this many separate models for SISA, each on its own persons, and average their
    predictions. A job with shards cannot be trained further.
    Default: no shards; 5 with `sisa`.
    """
    slices: int | None = Field(default=None, ge=1, le=16)
    """In how many stages a shard takes in its persons. An erasure replays the shard from the
    checkpoint before the person's slice. Only with shards.
    Default: 4, or the number of rounds if that is less.
    """

    @property
    def sharded(self) -> bool:
        return self.method == "sisa" or self.shards is not None

    @property
    def retrains(self) -> bool:
        """Whether the reserve pays for retraining, and not for approximate unlearning."""
        return self.sharded or self.method == "retrain"

    @model_validator(mode="after")
    def _settings_fit_the_method(self) -> Self:
        if self.sharded and self.method not in ("auto", "sisa"):
            raise ValueError(
                "shards are for SISA only; set method to sisa or auto, or remove shards"
            )
        if self.slices and not self.sharded:
            raise ValueError("slices are for SISA only; set method: sisa, or remove slices")
        for_repairs = ("reserve", "rounds", "learning_rate", "layers", "density")
        if self.retrains and (given := [key for key in for_repairs if getattr(self, key)]):
            raise ValueError(
                f"{given[0]} has no effect in a job that erases by retraining; remove it, or "
                "choose another method and no shards"
            )
        return self
