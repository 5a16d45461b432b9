"""The noise that a trusted coordinator adds to a sum of clipped updates (McMahan et al., 2018)."""

from collections.abc import Mapping

import numpy as np

from rescind_crypto.fixed_point import Words
from rescind_learning.job.task_params import Recipe


def sensitivity(recipe: Recipe, sizes: Mapping[str, int], length: int) -> float:
    """One person may turn their silo's whole update round, and the largest silo weighs most."""
    weight = max(sizes[silo] for silo in recipe.job.roster) / recipe.total_size
    return 2 * weight * (recipe.job.plan.update_norm or 0) + recipe.grid.rounding(length)


def noised(total: Words, recipe: Recipe, sizes: Mapping[str, int]) -> Words:
    """Return the sum on the same grid. The one without noise is used for nothing else."""
    grid, bound = recipe.grid, sensitivity(recipe, sizes, len(total))
    noise = recipe.mechanism.add_noise(np.zeros(len(total)), sensitivity=bound)
    return total + grid.encode(noise)
