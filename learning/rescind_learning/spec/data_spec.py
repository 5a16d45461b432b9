"""A job file's `data` section: what a row is, and what its cells may hold."""

from typing import Literal, Self

from pydantic import Field, field_validator, model_validator

from rescind_core.schema import Document
from rescind_learning.spec.cells import fold
from rescind_learning.spec.fields import Count, Range, Text, Values, require_distinct

FIRST_TOKEN = 2
"""The number of a vocabulary's first token. Padding is 0, and any unlisted token 1."""


class Feature(Document):
    range: Range | None = None
    categories: Values | None = None
    missing: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _has_one_kind(self) -> Self:
        if (self.range is None) == (self.categories is None):
            raise ValueError("give either range: [lowest, highest] or categories: [...]")
        require_distinct(self.categories or (), "the category")
        return self


class Label(Document):
    column: Text | None = None
    classes: dict[Text, Values] = {}
    """Each class's name, and the cell values that stand for it."""
    range: Range | None = None
    """In place of classes, for regression."""

    @property
    def kind(self) -> Literal["classes", "number"]:
        return "classes" if self.classes else "number"

    @property
    def span(self) -> tuple[float, float]:
        """The range of a prediction: of the number, or of a class's probability."""
        return self.range or (0, 1)

    @field_validator("classes", mode="before")
    @classmethod
    def _name_classes_by_value(cls, classes: object) -> object:
        if isinstance(classes, list) and all(isinstance(name, str | int) for name in classes):
            require_distinct(map(str, classes), "the class")
            return {str(name): [name] for name in classes}
        return classes

    @model_validator(mode="after")
    def _has_one_kind(self) -> Self:
        if len(self.classes) == 1 or bool(self.classes) == bool(self.range):
            raise ValueError(
                "give either classes, at least 2, or for regression range: [lowest, highest]"
            )
        require_distinct((v for values in self.classes.values() for v in values), "the value")
        return self


class Image(Document):
    shape: tuple[Count, Count, Count]
    """Channels, height, width."""
    range: Range = (0, 255)


class Tokens(Document):
    column: Text
    length: int = Field(ge=1, le=4096)
    vocabulary: Values
    separator: str | None = Field(default=None, min_length=1)
    """None for white space."""

    @model_validator(mode="after")
    def _tokens_are_distinct(self) -> Self:
        require_distinct(self.vocabulary, "the token")
        return self


class Data(Document):
    person: Text | None = None
    columns: tuple[Text, ...] | None = None
    missing: tuple[str, ...] = ()
    blanks: Literal["learn", "middle"] = "learn"
    """Whether a table's features have inputs that mark them as blank. Before format 3, none had."""
    holdout: float = Field(default=0.2, ge=0, le=0.9)
    label: Label
    features: dict[Text, Feature] = {}
    image: Image | None = None
    sequence: Tokens | None = None

    @property
    def label_column(self) -> str:
        return self.label.column or "y"

    @property
    def input_columns(self) -> list[str]:
        return [self.sequence.column] if self.sequence else list(self.features)

    @property
    def input_shape(self) -> tuple[int, ...]:
        if self.image:
            return self.image.shape
        if self.sequence:
            return (self.sequence.length,)
        return (sum(self.feature_widths) + self.blank_inputs,)

    @property
    def feature_widths(self) -> list[int]:
        """How many inputs each feature's value takes: one for a number, or for each category."""
        return [len(feature.categories or "1") for feature in self.features.values()]

    @property
    def blank_inputs(self) -> int:
        """How many inputs follow those of the values, each to mark one feature as blank."""
        return len(self.features) if self.blanks == "learn" else 0

    @model_validator(mode="after")
    def _has_one_kind_of_input(self) -> Self:
        if sum(map(bool, (self.features, self.image, self.sequence))) != 1:
            raise ValueError("give either features (for a table), image or sequence")
        if self.image and self.columns:
            raise ValueError("images come with named arrays or a manifest; leave out columns")
        if self.label.column is None and not self.image:
            raise ValueError("a table needs label.column")
        used = [*filter(None, [self.person]), self.label_column, *self.input_columns]
        require_distinct(map(fold, used), "among person, label and features, the column")
        if self.columns:
            require_distinct(map(fold, self.columns), "in columns, the name")
            if absent := [name for name in used if fold(name) not in map(fold, self.columns)]:
                raise ValueError(f"columns lacks {', '.join(absent)}; list every column in order")
        return self
