"""The fork server from which the simulation's daemons are started.

Importing torch takes seconds, so one clean process does it once and each daemon is forked from
that. It has read no data and holds no key, and so no daemon inherits any.
"""

import atexit
import gc
import multiprocessing
import os
import signal
import tempfile
from multiprocessing import forkserver

context = multiprocessing.get_context("forkserver")
_LONGEST_TEMPORARY_FOLDER = 70  # The process is reached by a socket, whose path must be short.


def warm_up() -> None:
    """Start the fork server, so that it imports torch in the background."""
    # This process imports torch too. With fewer collections that is quicker, and so is its exit.
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)
    os.environ["PYTHONSAFEPATH"] = "1"  # Keep the working folder off the daemons' import path.
    if len(tempfile.gettempdir().encode()) > _LONGEST_TEMPORARY_FOLDER:
        tempfile.tempdir = "/tmp"  # noqa: S108 - only folders that tempfile makes private go there.
    context.set_forkserver_preload(["rescind.simulation.preload"])
    # The fork server inherits this, and so ignores Ctrl-C. It ends when this process does.
    handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
    try:
        forkserver.ensure_running()
    finally:
        signal.signal(signal.SIGINT, handler)
