"""What the site's learners have in common: their task, its cross-validation, and their result."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from rescind_learning.local.cohort import Matrix
from rescind_learning.local.objective import Objective

FOLDS = 5


@dataclass(frozen=True, kw_only=True)
class Problem:
    objective: Objective
    features: Matrix
    targets: Matrix
    folds: NDArray[np.intp]
    """Each row's fold. A person's rows share one."""
    turns: int
    """How many of the folds take a turn at being left out. Many rows need only one."""

    @cached_property
    def validated(self) -> NDArray[np.intp]:
        """The rows that are left out in some turn."""
        return np.flatnonzero(self.folds < self.turns)


@dataclass(frozen=True, kw_only=True)
class Fitted:
    outputs: Callable[[Matrix], Matrix]
    """From features to outputs."""
    out_of_fold: Matrix
    """For the `validated` rows: the outputs of a model that was not trained on them."""
    weights: tuple[Matrix, ...]
    """All that was learnt, for a digest."""
