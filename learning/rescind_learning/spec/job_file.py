"""What a job file says. docs/reference/job-file.md describes each key."""

from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from rescind_core.kinds.methods import Method
from rescind_core.kinds.noise import NOISE_MODES, NoiseMode
from rescind_core.kinds.schemes import SCHEMES, Scheme
from rescind_core.schema import Document
from rescind_learning.spec.cells import fold
from rescind_learning.spec.data_spec import Data
from rescind_learning.spec.fields import Count, Magnitude, Prose, Share, Text, require_distinct
from rescind_learning.spec.model_spec import Model

Strategy = Literal["fedavg", "fedprox", "scaffold", "fedavgm", "fedadam", "fedyogi"]

_SERVER_OPTIMISERS = ("fedavgm", "fedadam", "fedyogi")


class Training(Document):
    """What is left out here is chosen by the job's plan."""

    rounds: Count | None = None
    spare_rounds: Count | None = None
    local_steps: Count | None = None
    sample_rate: Share | None = None
    learning_rate: Magnitude | None = None
    clip_norm: Magnitude | None = None
    update_norm: Magnitude | None = None
    class_weights: dict[Text, Magnitude] = {}
    silo_share: Share | None = None
    strategy: Strategy = "fedavg"
    proximal: Magnitude | None = None
    server_learning_rate: Magnitude | None = None
    momentum: float | None = Field(default=None, ge=0, le=0.999)

    @property
    def pull(self) -> float:
        """FedProx's μ (Li et al., MLSys 2020), and zero for every other strategy."""
        return (self.proximal or 0.01) if self.strategy == "fedprox" else 0.0

    @model_validator(mode="after")
    def _keys_fit_the_strategy(self) -> Self:
        if self.silo_share and self.strategy == "scaffold":
            raise ValueError("scaffold needs every silo in every round; leave out silo_share")
        if self.proximal and self.strategy != "fedprox":
            raise ValueError("proximal belongs to strategy: fedprox only")
        for key in ("server_learning_rate", "momentum"):
            if getattr(self, key) is not None and self.strategy not in _SERVER_OPTIMISERS:
                raise ValueError(f"{key} needs the strategy fedavgm, fedadam or fedyogi")
        return self


class Privacy(Document):
    epsilon: float = Field(gt=0, le=1000)
    delta: float = Field(default=1e-5, ge=1e-30, le=0.01)
    noise: NoiseMode = "local"
    colluders: Count | None = None

    @model_validator(mode="after")
    def _colluders_go_with_shared_noise(self) -> Self:
        if self.colluders and self.noise != "distributed":
            raise ValueError("colluders belongs to noise: distributed only")
        return self


class Statistics(Document):
    share: float = Field(default=0.1, ge=0.001, le=1)
    """Of the budget. With all of it, the job trains nothing."""
    columns: tuple[Text, ...] | None = Field(default=None, min_length=1)
    bins: int = Field(default=10, ge=1, le=1000)


class Erasure(Document):
    """What is left out here is chosen by the job's plan."""

    method: Literal["auto", Method] = "auto"
    reserve: float | None = Field(default=None, ge=0.001, le=0.9)
    runs: Count | None = None
    rounds: Count | None = None
    learning_rate: Magnitude | None = None
    layers: Count | None = None
    density: Share | None = None
    shards: int | None = Field(default=None, ge=2, le=64)
    slices: int | None = Field(default=None, ge=1, le=16)

    @property
    def sharded(self) -> bool:
        return self.method == "sisa" or self.shards is not None

    @property
    def retrains(self) -> bool:
        """Say whether the reserve is for running training again, and not for repairs."""
        return self.sharded or self.method == "retrain"

    @model_validator(mode="after")
    def _settings_fit_the_method(self) -> Self:
        if self.sharded and self.method not in ("auto", "sisa"):
            raise ValueError("shards go with the method sisa or auto")
        if self.slices and not self.sharded:
            raise ValueError("slices need method: sisa")
        for_repairs = ("reserve", "rounds", "learning_rate", "layers", "density")
        if self.retrains and (given := [key for key in for_repairs if getattr(self, key)]):
            raise ValueError(f"{given[0]} is for repairs, and this method trains again; remove it")
        return self


class Party(Document):
    name: Text | None = None
    """The organisation's own."""
    role: Text | None = None


class Governance(Document):
    """What the parties declare. Silos approve it with the job, and nothing checks it."""

    purpose: Prose | None = None
    legal_basis: Prose | None = None
    contact: Prose | None = None
    coordinator: Party = Party()
    silos: dict[Text, Party] = {}


class Spec(Document):
    name: Text = Field(max_length=100)
    data: Data
    model: Model
    training: Training = Training()
    privacy: Privacy | None
    aggregation: Scheme = "masking"
    threshold: int | None = None
    erasure: Erasure = Erasure()
    statistics: Statistics | None = None
    governance: Governance = Governance()

    @property
    def noise(self) -> NoiseMode:
        return self.privacy.noise if self.privacy else "local"

    @property
    def colluders(self) -> int:
        """How many silos may withhold their share of distributed noise. Zero in any other mode."""
        declared = (self.privacy and self.privacy.colluders) or 1
        return declared if self.noise == "distributed" else 0

    @property
    def rounds(self) -> int:
        return self.training.rounds or NOISE_MODES[self.noise].default_rounds

    @property
    def paid_rounds(self) -> int:
        """With the spare ones: all that a private job's ε pays for."""
        return self.rounds + (self.training.spare_rounds or 0)

    @property
    def sample_weights(self) -> list[float]:
        """Each class's weight, as a share of the largest, so that none exceeds the clip norm."""
        given = self.training.class_weights
        weights = [given.get(name, 1.0) for name in self.data.label.classes if given]
        return [weight / max(weights) for weight in weights]

    @property
    def trains(self) -> bool:
        return self.statistics is None or self.statistics.share < 1

    @property
    def is_a_sum_of_updates(self) -> bool:
        """Say whether the model is the plain sum of updates that each carry the full noise."""
        plain = self.training.strategy in ("fedavg", "fedprox")
        return plain and self.noise == "local" and not self.erasure.sharded

    @field_validator("privacy", mode="before")
    @classmethod
    def _read_none(cls, privacy: object) -> object:
        if not isinstance(privacy, str):
            return privacy
        if fold(privacy) != "none":
            raise ValueError("write {epsilon: 4, delta: 1e-5}, or none")
        return None

    @model_validator(mode="after")
    def _model_fits_the_data(self) -> Self:
        kind, data = self.model.kind, self.data
        if kind in ("cnn", "resnet18") and not data.image:
            raise ValueError(f"model.kind {kind} needs data.image; for a table use logistic or mlp")
        if kind != "plugin" and (kind == "transformer") != bool(data.sequence):
            raise ValueError("model.kind transformer and data.sequence go together")
        if unknown := self.training.class_weights.keys() - data.label.classes.keys():
            raise ValueError(f"training.class_weights: data.label has no class {min(unknown)!r}")
        return self

    @model_validator(mode="after")
    def _statistics_name_known_columns(self) -> Self:
        named = (self.statistics and self.statistics.columns) or ()
        require_distinct(named, "in statistics.columns, the name")
        if unknown := set(named) - {*self.data.features, self.data.label_column}:
            raise ValueError(
                f"statistics.columns: {min(unknown)!r} is no feature and not the label"
            )
        return self

    @model_validator(mode="after")
    def _training_fits_the_noise(self) -> Self:
        training = self.training
        if training.update_norm and self.noise != "central":
            raise ValueError("training.update_norm belongs to privacy.noise: central only")
        if training.strategy == "scaffold" and self.noise != "local":
            raise ValueError("scaffold's controls need each silo's full noise; use noise: local")
        if self.noise != "local" and not SCHEMES[self.aggregation].allows_partial_noise:
            raise ValueError(
                "with CKKS, silos could read updates or sums that lack the full noise; "
                "use aggregation: masking, or noise: local"
            )
        if self.noise != "distributed":
            return self
        if (training.local_steps or 1) > 1 or training.strategy == "fedprox":
            raise ValueError(
                "with distributed noise a round is one step; raise training.rounds, "
                "and leave out local_steps and fedprox"
            )
        return self

    @model_validator(mode="after")
    def _erasure_fits_the_job(self) -> Self:
        erasure, training = self.erasure, self.training
        if erasure.method == "newton" and self.model.kind != "logistic":
            raise ValueError("erasure.method newton needs model.kind logistic")
        if erasure.sharded and training.spare_rounds:
            raise ValueError("a job in shards cannot be trained further; remove spare_rounds")
        if erasure.sharded and (training.silo_share or training.strategy == "scaffold"):
            raise ValueError("a job in shards can have neither training.silo_share nor scaffold")
        if (erasure.slices or 1) > self.rounds:
            raise ValueError("each slice needs a round; lower erasure.slices")
        return self
