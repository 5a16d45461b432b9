"""The order of an attempt, as each side holds the other to it."""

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
    """A step out of turn, or any error within one, ends the attempt for good."""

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
    """Each step takes one message from each silo that it awaits."""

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
        """Go on with those who finished, if they are enough."""
        if self._current is not step:
            raise RuntimeError(f"the step {step.name} is not the open one")
        self._current = Step.OVER
        self._terms.require_quorum(finished, among=self._terms.roster)
        self.open(then, finished)
