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
    """For a number: `[lowest, highest]`, which is scaled to [−1, 1]. A value outside it is set to
    the nearer end.
    """
    categories: Values | None = None
    """For a category: its possible values, each of which gets one input. A value that is not listed
    counts as blank.
    """
    missing: tuple[str, ...] = ()
    """Further values that mean "missing" in this column only, such as `[0]`."""

    @model_validator(mode="after")
    def _has_one_kind(self) -> Self:
        if (self.range is None) == (self.categories is None):
            raise ValueError("give either range: [lowest, highest] or categories: [...]")
        require_distinct(self.categories or (), "the category")
        return self


class Label(Document):
    column: Text | None = None
    """The column to predict. A row whose label is missing is left out.
    Default: `y` for images; required otherwise.
    """
    classes: dict[Text, Values] = {}
    """For classification: at least two classes. Give a list such as `[no, yes]`, or each class's
    name with the cell values that stand for it, such as `{absent: [0], present: [1, 2]}`. AUROC
    takes the second of two classes as the positive one.
    """
    range: Range | None = None
    """For regression, in place of `classes`: `[lowest, highest]`. Labels and predictions outside it
    are set to the nearer end.
    """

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
    """The images' size: `[channels, height, width]`."""
    range: Range = (0, 255)
    """The darkest and the brightest pixel value."""


class Tokens(Document):
    column: Text
    """The column whose cells hold the tokens."""
    length: int = Field(ge=1, le=4096)
    """How many tokens the model reads. A longer sequence keeps its last tokens, and a shorter one
    is padded in front.
    """
    vocabulary: Values
    """The known tokens. All others count as one and the same token."""
    separator: str | None = Field(default=None, min_length=1)
    """What stands between the tokens in a cell. Default: white space."""

    @model_validator(mode="after")
    def _tokens_are_distinct(self) -> Self:
        require_distinct(self.vocabulary, "the token")
        return self


class Data(Document):
    person: Text | None = None
    """The column with each person's id. All rows with one id are one person, for privacy and for
    erasure. Without it, each row counts as a person, and the file must never change, since other
    rows would take over the ids.
    Default: the row's number, from 1.
    """
    columns: tuple[Text, ...] | None = None
    """The name of every column in order, for files that have no header."""
    missing: tuple[str, ...] = ()
    """The values that mean "missing" in any column, besides an empty cell."""
    blanks: Literal["learn", "middle"] = "learn"
    """How a table's model treats a blank cell. With `learn`, each feature has one more input that
    marks it as blank, so the model learns what a blank means. With `middle`, a blank number counts
    as the middle of its range.
    """
    holdout: float = Field(default=0.2, ge=0, le=0.9)
    """The fraction of persons who are not trained on. Their rows measure the model's quality, and
    check each erasure. With 0, neither is measured.
    """
    label: Label
    """What the model predicts."""
    features: dict[Text, Feature] = {}
    """For a table: the input columns, each with either `range` or `categories`. Give exactly one of
    `features`, `image` and `sequence`.
    """
    image: Image | None = None
    """For images, in place of `features`."""
    sequence: Tokens | None = None
    """For sequences of tokens, in place of `features`."""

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
            raise ValueError(
                "columns is for tables without a header, and not for images; remove it"
            )
        if self.label.column is None and not self.image:
            raise ValueError("the column to predict is not named; add label.column")
        used = [*filter(None, [self.person]), self.label_column, *self.input_columns]
        require_distinct(map(fold, used), "among person, label and features, the column")
        if self.columns:
            require_distinct(map(fold, self.columns), "in columns, the name")
            if absent := [name for name in used if fold(name) not in map(fold, self.columns)]:
                raise ValueError(f"columns lacks {', '.join(absent)}; list every column in order")
        return self
