"""Waiting for a change without polling."""

import asyncio


class Notifier:
    def __init__(self) -> None:
        self.next_change = asyncio.Event()
        """Read this before checking the state, so that no change in between is missed."""

    def notify(self) -> None:
        self.next_change.set()
        self.next_change = asyncio.Event()
