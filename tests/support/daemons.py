"""Daemons as real processes. They are forked from one that has the imports, to start quickly."""

import multiprocessing
import os
import socket
import time
from contextlib import contextmanager

from rescind.main import app
from tests.support.command import rescind

CONTEXT = multiprocessing.get_context("forkserver")


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


def _main(arguments, environment, log):
    os.dup2(os.open(log, os.O_WRONLY | os.O_CREAT | os.O_APPEND), 2)
    os.environ.update(environment)
    app(arguments)


@contextmanager
def daemon(arguments, environment, log):
    """At the end, it must stop cleanly on SIGTERM."""
    CONTEXT.set_forkserver_preload(["tests.chaos.tripwire"])
    process = CONTEXT.Process(target=_main, args=(list(map(str, arguments)), environment, log))
    process.start()
    try:
        yield process
        process.terminate()
        process.join(40)
        assert process.exitcode == 0, log.read_text()
    finally:
        process.kill()


def eventually(*arguments, **options):
    """Run a command until it succeeds."""
    end = time.monotonic() + 90
    while (result := rescind(*arguments, **options)).exit_code:
        assert time.monotonic() < end, result.stderr
        time.sleep(0.1)
    return result
