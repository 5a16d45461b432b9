"""How many silos a sum needs, and how many colluders that tolerates."""

LARGEST_ROSTER = 100


def default_threshold(silos: int) -> int:
    """Return more than two thirds of the roster, and at least three if it has three."""
    return min(silos, max(3, 2 * silos // 3 + 1))


def tolerated_colluders(silos: int, threshold: int) -> int:
    """Return how many silos may collude with the coordinator: negative if the threshold is unsafe.

    For n silos and a threshold t, it is the largest c with 2t > n + c and t − c ≥ 2. The first rule
    stops two survivor lists from each gathering t signatures. The second keeps two honest silos in
    every sum.
    """
    return min(2 * threshold - silos - 1, threshold - 2)


def is_safe(silos: int, threshold: int) -> bool:
    return threshold <= silos <= LARGEST_ROSTER and tolerated_colluders(silos, threshold) >= 0
