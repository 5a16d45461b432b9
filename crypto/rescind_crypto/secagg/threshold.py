"""How many silos a sum needs."""

LARGEST_ROSTER = 100


def default_threshold(silos: int) -> int:
    """More than two thirds of the roster, and at least three where there are three."""
    return min(silos, max(3, 2 * silos // 3 + 1))


def tolerated_colluders(silos: int, threshold: int) -> int:
    """Return the largest c with 2t > n + c and t − c ≥ 2; negative if t is unsafe.

    The first rule stops two survivor lists from each gathering t signatures. The second keeps
    two honest silos in every sum.
    """
    return min(2 * threshold - silos - 1, threshold - 2)


def is_safe(silos: int, threshold: int) -> bool:
    return threshold <= silos <= LARGEST_ROSTER and tolerated_colluders(silos, threshold) >= 0
