"""What a job file says. docs/job-file.md describes each key."""

from collections import Counter
from collections.abc import Iterable
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, field_validator, model_validator

from rescind_crypto.mechanism import Method
from rescind_crypto.schema import Document
from rescind_learning.cells import fold

DEFAULT_ROUNDS = 20


def _printable(text: str) -> str:
    if not text.strip() or not text.isprintable():
        raise ValueError("must be printable text on one line")
    return text


def _ascending(pair: tuple[float, float]) -> tuple[float, float]:
    if pair[0] >= pair[1]:
        raise ValueError("write [lowest, highest], with the first below the second")
    return pair


def _require_distinct(values: Iterable[str], what: str) -> None:
    if repeated := [value for value, times in Counter(values).items() if times > 1]:
        raise ValueError(f"{what} {repeated[0]!r} stands twice; keep it in one place")


Text = Annotated[str, AfterValidator(_printable)]
Values = Annotated[tuple[str, ...], Field(min_length=1)]
Range = Annotated[tuple[float, float], AfterValidator(_ascending)]
Count = Annotated[int, Field(ge=1, le=100_000)]
Share = Annotated[float, Field(ge=1e-6, le=1)]
Magnitude = Annotated[float, Field(ge=1e-6, le=1e6)]


class Feature(Document):
    range: Range | None = None
    categories: Values | None = None
    missing: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _has_one_kind(self) -> Self:
        if (self.range is None) == (self.categories is None):
            raise ValueError("give either range: [lowest, highest] or categories: [...]")
        _require_distinct(self.categories or (), "the category")
        return self


class Label(Document):
    column: Text | None = None
    classes: dict[Text, Values] = Field(min_length=2)
    """Each class's name, and the cell values that stand for it."""

    @field_validator("classes", mode="before")
    @classmethod
    def _name_classes_by_value(cls, classes: object) -> object:
        if isinstance(classes, list) and all(isinstance(name, str | int) for name in classes):
            _require_distinct(map(str, classes), "the class")
            return {str(name): [name] for name in classes}
        return classes

    @model_validator(mode="after")
    def _values_have_one_class(self) -> Self:
        _require_distinct((v for values in self.classes.values() for v in values), "the value")
        return self


class Image(Document):
    shape: tuple[Count, Count, Count]
    """Channels, height, width."""
    range: Range = (0, 255)


class Data(Document):
    person: Text | None = None
    columns: tuple[Text, ...] | None = None
    missing: tuple[str, ...] = ()
    holdout: float = Field(default=0.2, ge=0, le=0.9)
    label: Label
    features: dict[Text, Feature] = {}
    image: Image | None = None

    @property
    def label_column(self) -> str:
        return self.label.column or "y"

    @model_validator(mode="after")
    def _is_a_table_or_images(self) -> Self:
        if bool(self.features) == bool(self.image):
            raise ValueError("give either features (for a table) or image")
        if self.image:
            if self.columns or self.label_column != "y" or self.person not in (None, "person"):
                raise ValueError(
                    "images come in the arrays x, y and person; "
                    "leave out columns, person and label.column"
                )
            return self
        if self.label.column is None:
            raise ValueError("a table needs label.column")
        used = [*filter(None, [self.person]), self.label.column, *self.features]
        _require_distinct(map(fold, used), "among person, label and features, the column")
        if self.columns:
            _require_distinct(map(fold, self.columns), "in columns, the name")
            if absent := [name for name in used if fold(name) not in map(fold, self.columns)]:
                raise ValueError(f"columns lacks {', '.join(absent)}; list every column in order")
        return self


class Model(Document):
    kind: Literal["logistic", "mlp", "cnn"]
    hidden: tuple[Count, ...] | None = Field(default=None, min_length=1, max_length=32)

    @model_validator(mode="after")
    def _hidden_is_for_mlp(self) -> Self:
        if self.hidden and self.kind != "mlp":
            raise ValueError("hidden belongs to kind: mlp only")
        return self


class Training(Document):
    """What is left out here is chosen by the job's plan."""

    rounds: Count | None = None
    spare_rounds: Count | None = None
    local_steps: Count | None = None
    sample_rate: Share | None = None
    learning_rate: Magnitude | None = None
    clip_norm: Magnitude | None = None


class Privacy(Document):
    epsilon: float = Field(gt=0, le=1000)
    delta: float = Field(default=1e-5, ge=1e-30, le=0.01)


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


class Spec(Document):
    name: Text = Field(max_length=100)
    data: Data
    model: Model
    training: Training = Training()
    privacy: Privacy | None
    aggregation: Literal["masking", "ckks"] = "masking"
    threshold: int | None = None
    erasure: Erasure = Erasure()

    @field_validator("privacy", mode="before")
    @classmethod
    def _read_none(cls, privacy: object) -> object:
        if not isinstance(privacy, str):
            return privacy
        if fold(privacy) != "none":
            raise ValueError("write {epsilon: 4, delta: 1e-5}, or none")
        return None

    @model_validator(mode="after")
    def _cnn_has_images(self) -> Self:
        if self.model.kind == "cnn" and not self.data.image:
            raise ValueError("model.kind cnn needs data.image; for a table use logistic or mlp")
        return self

    @model_validator(mode="after")
    def _erasure_fits_the_job(self) -> Self:
        if self.erasure.method == "newton" and self.model.kind != "logistic":
            raise ValueError("erasure.method newton needs model.kind logistic")
        if self.erasure.sharded and self.training.spare_rounds:
            raise ValueError("a job in shards cannot be trained further; remove spare_rounds")
        if (self.erasure.slices or 1) > (self.training.rounds or DEFAULT_ROUNDS):
            raise ValueError("each slice needs a round; lower erasure.slices")
        return self
