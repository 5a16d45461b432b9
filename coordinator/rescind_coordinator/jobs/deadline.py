"""How long an erasure request still waits for absent silos, before it ends without them."""


def seconds_left(wait: float, *, running: float, by_the_date: float | None) -> float:
    """Return what is left of the wait for a request that arrived some time ago.

    `running` is how long the coordinator has run since then. `by_the_date` is how long ago it was
    by the clock, or None while the clock is in doubt.

    Ending a request without its silos can cost the model, so the date alone never decides. The
    coordinator must also have run for a third of the wait, so silos can return after an outage.
    """
    if by_the_date is None:
        return wait - running
    return min(wait - running, max(wait - by_the_date, wait / 3 - running))
