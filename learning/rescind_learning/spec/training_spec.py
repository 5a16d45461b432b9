"""The `training` section of a job file."""

from typing import Literal, Self

from pydantic import Field, model_validator

from rescind_core.schema import Document
from rescind_learning.spec.fields import Count, Magnitude, Share, Text

Strategy = Literal["fedavg", "fedprox", "scaffold", "fedavgm", "fedadam", "fedyogi"]

_SERVER_OPTIMISERS = ("fedavgm", "fedadam", "fedyogi")


class Training(Document):
    """The `training` section. The planner chooses a value for each key that is left out."""

    rounds: Count | None = None
    """The number of rounds of federated averaging.
    Default: 20; 200 with distributed noise; 10 with central noise.
    """
    spare_rounds: Count | None = None
    """Extra rounds that a private job pays for in advance, so that the model can be trained further
    later on. They raise the noise of every round, even if they are never used.
    """
    local_steps: Count | None = None
    """The number of SGD steps that each silo takes in a round. With distributed noise it must be 1.
    Default: depends on the model.
    """
    sample_rate: Share | None = None
    """Each person's probability of being in one step's batch (Poisson sampling). If it is set, the
    rounds of unlearning use it too.
    Default: depends on the model.
    """
    learning_rate: Magnitude | None = None
    """The learning rate of each silo's SGD at the start. It falls as the last rounds are averaged.
    Default: chosen from the noise and the number of persons; `rescind plan` shows it.
    """
    clip_norm: Magnitude | None = None
    """The limit on the L2 norm of one person's gradient. Where the silo adds no noise, it limits
    the batch's mean gradient instead.
    Default: depends on the model and the noise; `rescind plan` shows it.
    """
    update_norm: Magnitude | None = None
    """The limit on the L2 norm of a silo's whole update in a round. Only with central noise.
    Default: 0.5.
    """
    class_weights: dict[Text, Magnitude] = {}
    """A weight for each class, such as `{yes: 5}`, to make a rare class count for more. After
    clipping, each row's gradient is multiplied by its class's weight divided by the largest weight.
    Default: 1 for each class.
    """
    silo_share: Share | None = None
    """The fraction of the silos that take part in each round. A round never has fewer than three,
    if the job has three.
    Default: all silos.
    """
    strategy: Strategy = "fedavg"
    """How the silos' updates become the next model. None of them costs privacy budget. `scaffold`
    needs every silo in every round, and local noise.
    """
    proximal: Magnitude | None = None
    """FedProx's μ: how strongly each local step is pulled back towards the round's model. Only with
    `fedprox`.
    Default: 0.01.
    """
    server_learning_rate: Magnitude | None = None
    """The learning rate of the coordinator's optimiser. Only with `fedavgm`, `fedadam` or
    `fedyogi`.
    Default: 1 − `momentum` with `fedavgm`; otherwise it depends on the model.
    """
    momentum: float | None = Field(default=None, ge=0, le=0.999)
    """The momentum of the coordinator's optimiser. Only with `fedavgm`, `fedadam` or `fedyogi`.
    Default: 0.7 with `fedavgm`; otherwise 0.9.
    """

    @property
    def pull(self) -> float:
        """FedProx's μ (Li et al., MLSys 2020), and zero for every other strategy."""
        return (self.proximal or 0.01) if self.strategy == "fedprox" else 0.0

    @model_validator(mode="after")
    def _keys_fit_the_strategy(self) -> Self:
        if self.silo_share and self.strategy == "scaffold":
            raise ValueError(
                "scaffold needs every silo in every round; remove silo_share, or change strategy"
            )
        if self.proximal and self.strategy != "fedprox":
            raise ValueError("proximal is for FedProx only; set strategy: fedprox, or remove it")
        for key in ("server_learning_rate", "momentum"):
            if getattr(self, key) is not None and self.strategy not in _SERVER_OPTIMISERS:
                raise ValueError(
                    f"{key} is for an optimiser at the coordinator; set strategy to fedavgm, "
                    "fedadam or fedyogi, or remove it"
                )
        return self
