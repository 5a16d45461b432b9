"""The order of an attempt's steps, which each side enforces on the other."""

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from enum import Enum, auto

from rescind_core.errors import ProtocolError
from rescind_crypto.secagg.attempt.terms import Terms


class Step(Enum):
    KEYS = auto()
    DEALING = auto()
    OPENING = auto()
    PARTNERS = auto()
    INPUT = auto()
    CONFIRMATION = auto()
    RESULT = auto()
    OVER = auto()


class SiloSteps:
    """A silo's place in the steps. A step out of turn, or any error in one, ends the attempt."""

    def __init__(self, first: Step) -> None:
        self._current = first

    @contextmanager
    def take(self, step: Step, *, then: Step) -> Iterator[None]:
        current, self._current = self._current, Step.OVER
        if current is not step:
            raise ProtocolError(f"the step {step.name} is out of turn")
        yield
        self._current = then


class CoordinatorSteps:
    """The coordinator's place in the steps. Each takes one message from each awaited silo."""

    def __init__(self, terms: Terms) -> None:
        self._terms = terms
        self.open(Step.KEYS, terms.roster)

    def open(self, step: Step, awaited: Collection[str]) -> None:
        self._current, self._awaited = step, set(awaited)

    def require(self, step: Step, silo: str) -> None:
        if self._current is not step or silo not in self._awaited:
            raise ProtocolError(f"no message of the step {step.name} is awaited from {silo}")

    def receive(self, step: Step, silo: str) -> None:
        self.require(step, silo)
        self._awaited.remove(silo)

    def close(self, step: Step, finished: Collection[str], *, then: Step) -> None:
        """End a step, and go on with the silos that finished it. Raise if they are too few."""
        if self._current is not step:
            raise RuntimeError(f"the step {step.name} is not the open one")
        self._current = Step.OVER
        self._terms.require_quorum(finished, among=self._terms.roster)
        self.open(then, finished)
