"""A TCP proxy on loopback that can be cut."""

import asyncio
import contextlib


class Tap:
    """Sees what passes on one connection. This one does nothing with it."""

    def from_client(self, data):
        pass

    def from_server(self, data):
        """Raising `ConnectionError` drops the connection in place of passing the data on."""

    def closed(self, *, by_client):
        """It may be called more than once. The first call tells who ended the connection."""


class Link:
    """Passes the connections to `port` on to `target`. `new_tap` makes a `Tap` for each."""

    def __init__(self, port, target, new_tap=Tap):
        self.port = port
        self._target = target
        self.new_tap = new_tap
        self._server = None
        self._flowing = asyncio.Event()
        # The tap and the writers of each open connection.
        self._connections = {}

    async def open(self):
        """Also mends a cut. What a silent one has held back arrives now, as it would over a real network."""
        self._flowing.set()
        if self._server is None:
            self._server = await asyncio.start_server(self._serve, "127.0.0.1", self.port)

    def silence(self):
        self._flowing.clear()

    def close(self):
        """Reset every connection, and refuse new ones."""
        if self._server is not None:
            self._server.close()
            self._server = None
        for tap, writers in self._connections.items():
            tap.closed(by_client=False)
            for writer in writers:
                writer.transport.abort()
        self._flowing.set()

    async def _serve(self, client_reader, client_writer):
        tap = self.new_tap()
        writers = self._connections[tap] = [client_writer]
        try:
            # Python 3.11 logs an error for each handler that is cancelled when the loop ends.
            with contextlib.suppress(OSError, asyncio.CancelledError):
                server_reader, server_writer = await asyncio.open_connection("127.0.0.1", self._target)
                writers.append(server_writer)
                if self._server is not None:
                    await asyncio.gather(
                        self._copy(client_reader, server_writer, tap, from_client=True),
                        self._copy(server_reader, client_writer, tap, from_client=False),
                    )
        finally:
            del self._connections[tap]
            for writer in writers:
                writer.close()

    async def _copy(self, reader, writer, tap, *, from_client):
        see = tap.from_client if from_client else tap.from_server
        with contextlib.suppress(OSError):
            while data := await reader.read(2**16):
                see(data)
                await self._flowing.wait()
                if writer.is_closing():
                    break
                writer.write(data)
        tap.closed(by_client=from_client)
        await self._flowing.wait()
        writer.close()
