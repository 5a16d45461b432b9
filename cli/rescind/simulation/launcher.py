"""The fork server from which the simulation's daemons are started.

Importing torch takes seconds, so one clean process does it once and each daemon is forked from
that. It has read no data and holds no key, and so no daemon inherits any.
"""

import atexit
import gc
import multiprocessing
import os
import signal
import sys
import tempfile
import threading
from contextlib import ExitStack
from multiprocessing import forkserver
from multiprocessing.process import BaseProcess
from types import ModuleType

context = multiprocessing.get_context("forkserver")
_LONGEST_TEMPORARY_FOLDER = 70  # The process is reached by a socket, whose path must be short.
_starting = threading.Lock()


def collect_less_garbage() -> None:
    """Make a command's import of torch quicker, and its exit. A library must not do this."""
    gc.set_threshold(50_000)
    atexit.register(gc.freeze)


def warm_up() -> None:
    """Start the fork server, so that it imports torch in the background."""
    if len(tempfile.gettempdir().encode()) > _LONGEST_TEMPORARY_FOLDER:
        tempfile.tempdir = "/tmp"  # noqa: S108 - only folders that tempfile makes private go there.
    context.set_forkserver_preload(["rescind.simulation.preload"])
    with _starting, ExitStack() as undo:
        if "PYTHONSAFEPATH" not in os.environ:  # Keep the working folder off its import path.
            os.environ["PYTHONSAFEPATH"] = "1"
            undo.callback(os.environ.pop, "PYTHONSAFEPATH")
        # The fork server inherits this, and so ignores Ctrl-C. It ends when this process does.
        if threading.current_thread() is threading.main_thread():  # No other may set a handler.
            handler = signal.signal(signal.SIGINT, signal.SIG_IGN)
            undo.callback(signal.signal, signal.SIGINT, handler)
        forkserver.ensure_running()


def start(process: BaseProcess) -> None:
    """Start a daemon. It must not import the user's script, which would simulate again."""
    with _starting:
        script, sys.modules["__main__"] = sys.modules["__main__"], ModuleType("__main__")
        try:
            process.start()
        finally:
            sys.modules["__main__"] = script
