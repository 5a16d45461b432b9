"""The coordinator's total of the silos' hidden vectors, added piece by piece as they arrive.

No single vector is kept, so one that breaks off cannot be subtracted again. The total then starts
over, and the other silos send the same vectors again. That reveals nothing new, and costs no
budget.
"""

from collections import Counter
from typing import Protocol

from rescind_core.errors import ProtocolError
from rescind_crypto.secagg.attempt.steps import CoordinatorSteps, Step


class Accumulator(Protocol):
    pieces: int

    def add(self, index: int, piece: bytes) -> None: ...

    def clear(self) -> None: ...


class Inputs:
    def __init__(self, steps: CoordinatorSteps, total: Accumulator) -> None:
        self._steps = steps
        self._total = total
        self._received: Counter[str] = Counter()
        self._whole: set[str] = set()

    def add_piece(self, silo: str, piece: bytes) -> None:
        self._steps.require(Step.INPUT, silo)
        index = self._received[silo]
        self._received[silo] += 1
        try:
            if index >= self._total.pieces:
                raise ProtocolError("the vector is longer than agreed")
            self._total.add(index, piece)
        except ProtocolError:
            self._steps.receive(Step.INPUT, silo)
            raise

    def finish(self, silo: str) -> None:
        self._steps.receive(Step.INPUT, silo)
        if self._received[silo] != self._total.pieces:
            raise ProtocolError("the vector is shorter than agreed")
        self._whole.add(silo)

    @property
    def spoiled(self) -> bool:
        """Whether the total holds part of a vector that was never finished."""
        return not self._received.keys() <= self._whole

    def start_over(self) -> None:
        """Clear the total, and await the finished vectors again. Each restart has fewer silos."""
        self._steps.close(Step.INPUT, self._whole, then=Step.INPUT)
        self._total.clear()
        self._received, self._whole = Counter(), set()

    def close(self) -> list[str]:
        """End the step, and return the survivors: the silos whose whole vector is in the total."""
        if self.spoiled:
            raise RuntimeError("an unfinished vector is in the total")
        self._steps.close(Step.INPUT, self._whole, then=Step.CONFIRMATION)
        return sorted(self._whole)
