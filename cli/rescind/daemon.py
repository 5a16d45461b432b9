"""What both daemons have in common as processes: their logs, and their end."""

import asyncio
import json
import logging
import os
import signal
import sys
from collections.abc import Callable, Coroutine
from datetime import UTC, datetime
from typing import NoReturn

DRAIN_S = 20
"""How long a sum under way may still take after SIGTERM."""


class _JsonLines(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        fields = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            fields["traceback"] = self.formatException(record.exc_info)
        return json.dumps(fields)


def log_as_json() -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_JsonLines())
    logging.basicConfig(handlers=[handler], force=True)
    logging.captureWarnings(True)
    for package in ("rescind", "rescind_coordinator", "rescind_silo"):
        logging.getLogger(package).setLevel(logging.INFO)


def run_until_signalled(main: Callable[[asyncio.Event], Coroutine[None, None, None]]) -> NoReturn:
    """`main` returns soon after its event is set."""
    os.umask(0o077)
    log_as_json()
    loop, stop = asyncio.new_event_loop(), asyncio.Event()
    asyncio.set_event_loop(loop)
    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, stop.set)
    loop.run_until_complete(main(stop))
    logging.getLogger(__name__).info("stopped")
    sys.stdout.flush()
    os._exit(0)  # A thread may still be training, and nothing that it writes can be left half done.


def end_quietly_until_started() -> None:
    """Importing torch takes seconds, and a container's first process would ignore the signal."""
    signal.signal(signal.SIGTERM, lambda *_: os._exit(0))
