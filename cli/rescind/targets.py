"""Parsing --erase, --restrict, --lift and --method. No message repeats a person's id."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar, Literal, get_args

from rescind_core.errors import InputError
from rescind_core.kinds.methods import Method, Scope
from rescind_learning.spec.cells import Vocabulary, fold, trim
from rescind_learning.spec.job_file import Spec


@dataclass(frozen=True, kw_only=True)
class Person:
    scope: ClassVar[Scope] = "person"
    silo: str
    id: str = field(repr=False)


@dataclass(frozen=True)
class Class:
    scope: ClassVar[Scope] = "class"
    name: str


@dataclass(frozen=True)
class Silo:
    scope: ClassVar[Scope] = "silo"
    name: str


Target = Person | Class | Silo


@dataclass(frozen=True, kw_only=True)
class Orders:
    """What a simulation is asked to do besides training its job."""

    erase: Sequence[Target] = ()
    restrict: Sequence[Target] = ()
    lift: Sequence[Target] = ()
    method: Method | None = None
    public_data: Path | None = None
    even_if_absent: bool = True
    """Whether an id that its silo's file lacks is filed with a note. Otherwise it is refused."""
    train_to: int | None = None
    refresh: bool = False
    if_worse: Literal["new", "old"] = "new"
    """The model to keep, if a refresh gives one that is worse beyond the noise."""
    accept_extracts: Collection[str] = ()
    """The silos whose new extract is to be used even if it would be refused."""

    def __post_init__(self) -> None:
        erase, restrict, lift = set(self.erase), set(self.restrict), set(self.lift)
        if erase & restrict or erase & lift or restrict & lift:
            raise InputError(
                "The same target is given to two of --erase, --restrict and --lift.",
                "Give it to one of those options, and run the command again for the other.",
            )
        if any(isinstance(target, Silo) for target in restrict | lift):
            raise InputError(
                "A silo cannot be restricted, because its part in a model cannot be taken out "
                "reversibly.",
                "Erase it with --erase silo:NAME.",
            )

    @property
    def leavers(self) -> set[str]:
        return {target.name for target in self.erase if isinstance(target, Silo)}


def read_method(text: str) -> Method | None:
    known: tuple[Method, ...] = get_args(Method)
    if fold(text) not in ("auto", *known):
        raise InputError(
            f"There is no erasure method {text!r}.", f"Choose from auto, {', '.join(known)}."
        )
    return next((method for method in known if method == fold(text)), None)


def read_target(option: str, text: str, spec: Spec, silos: Collection[str]) -> Target:
    scope, _, rest = text.partition(":")
    silo, _, person = rest.partition(":")
    if scope == "person" and person.strip():
        if silo not in silos:
            raise InputError(
                f"{option} names the silo {silo!r}, which is not in this simulation.",
                f"Choose from {', '.join(silos)}.",
            )
        return Person(silo=silo, id=trim(person))
    if scope == "class":
        classes = list(spec.data.label.classes)
        if (index := Vocabulary([name] for name in classes).find(rest)) is None:
            raise InputError(
                f"The job has no class {rest!r}.",
                f"Choose from {', '.join(classes)}."
                if classes
                else f"Its label has no classes. Use {option} person:SILO:ID.",
            )
        return Class(classes[index])
    if scope == "silo" and rest:
        return Silo(rest)  # It may be one that is gone, and so has no --silo.
    raise InputError(
        f"{option} is malformed.", f"Write {option} person:SILO:ID, class:LABEL or silo:NAME."
    )
