"""A TCP relay to the test's own server, which counts, cuts and stalls what passes."""

import asyncio
import base64
from contextlib import asynccontextmanager, suppress


class Relay:
    """With `proxy`, a client must first send CONNECT. Whatever it names, it gets the one target."""

    def __init__(self, target, *, proxy=False, password=None, idle=None):
        self.target, self.proxy, self.password, self.idle = target, proxy, password, idle
        self.counts = [0, 0]
        """Bytes up and down."""
        self.asked = []
        self.flowing = asyncio.Event()
        self.flowing.set()
        self._alarm = None
        self._writers = set()

    @asynccontextmanager
    async def listening(self, host="127.0.0.1"):
        server = await asyncio.start_server(self._relay, host, 0)
        self.address = f"{host}:{server.sockets[0].getsockname()[1]}"
        try:
            yield self
        finally:
            server.close()
            self.cut()

    def cut(self):
        for writer in self._writers:
            writer.transport.abort()
        self._writers.clear()

    def after(self, size, action):
        """Act once so many more bytes have passed."""
        self._alarm = sum(self.counts) + size, action

    async def _relay(self, reader, writer):
        self._writers.add(writer)
        with suppress(OSError, asyncio.IncompleteReadError, asyncio.CancelledError):
            if not self.proxy or await self._tunnel(reader, writer):
                far_reader, far_writer = await asyncio.open_connection(*self.target.split(":"))
                self._writers.add(far_writer)
                active = [asyncio.get_running_loop().time()]
                await asyncio.gather(
                    self._pump(reader, far_writer, 0, active),
                    self._pump(far_reader, writer, 1, active),
                )
        writer.close()

    async def _tunnel(self, reader, writer):
        request = await reader.readuntil(b"\r\n\r\n")
        self.asked.append(request.split()[1].decode())
        admitted = self.password is None or base64.b64encode(self.password.encode()) in request
        writer.write(b"HTTP/1.1 %s\r\n\r\n" % (b"200 OK" if admitted else b"407 Who are you"))
        return admitted

    async def _pump(self, reader, writer, direction, active):
        clock = asyncio.get_running_loop().time
        with suppress(OSError):
            while data := await reader.read(1 << 13):
                await self.flowing.wait()
                if self.idle and clock() - active[0] > self.idle:
                    continue  # The link is forgotten, and neither end is told.
                active[0] = clock()
                self.counts[direction] += len(data)
                writer.write(data)
                if self._alarm and sum(self.counts) >= self._alarm[0]:
                    (_, action), self._alarm = self._alarm, None
                    action()
        writer.close()
