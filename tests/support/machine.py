"""Settings that make the tests quicker on a small machine, and change nothing that they check."""

import os
import shutil
from pathlib import Path

_RAM_DISK = Path("/dev/shm")  # noqa: S108 - pytest makes a private folder in it.
_ROOM = 3 * 2**30  # A run writes about 750 MB, and the last run's folders are kept meanwhile.


def use_a_ram_disk():
    """Put the tests' folders in memory, where `fsync` returns at once, if there is room."""
    if os.access(_RAM_DISK, os.W_OK) and shutil.disk_usage(_RAM_DISK).free > _ROOM:
        os.environ.setdefault("PYTEST_DEBUG_TEMPROOT", str(_RAM_DISK))


def keep_to_one_core(worker, workers):
    """Give this worker and all that it starts one core, if the workers fill the cores evenly.

    A federation's threads hand Python's lock to each other all the time, which costs less on one
    core. Under `SCHED_BATCH`, a thread that wakes does not interrupt the one that holds the lock.
    """
    if not hasattr(os, "sched_setaffinity"):
        return
    cores = sorted(os.sched_getaffinity(0))
    if workers % len(cores) == 0:
        os.sched_setaffinity(0, {cores[worker % len(cores)]})
    os.sched_setscheduler(0, os.SCHED_BATCH, os.sched_param(0))
