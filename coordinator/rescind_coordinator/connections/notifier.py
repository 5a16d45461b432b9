"""Waiting for a change without polling."""

import asyncio


class Notifier:
    def __init__(self) -> None:
        self.next_ring = asyncio.Event()
        """Take it before looking at the state, and no ring in between is missed."""

    def ring(self) -> None:
        self.next_ring.set()
        self.next_ring = asyncio.Event()
