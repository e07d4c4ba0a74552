"""An HTTP proxy on loopback, which alone knows the host `HOST` and ends TLS in front of it."""

import asyncio
import contextlib
import ssl
import subprocess

from tests.harness.processes import ROOT, free_port

HOST = "backend.invalid"
"""No name server knows it. Every port of it is the same port on loopback."""


class Proxy:
    """Tunnels a CONNECT, and forwards any other request. Set `on_connect` to answer a CONNECT in another way."""

    def __init__(self, folder):
        command = [ROOT / "examples" / "cluster" / "make-certs", f"DNS:{HOST},IP:127.0.0.1"]
        subprocess.run(command, cwd=folder, check=True, capture_output=True)
        self.authority = folder / "certs" / "ca.pem"
        self._tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
        self._tls.load_cert_chain(folder / "certs" / "node.pem", folder / "certs" / "node-key.pem")
        self._port = free_port()
        self.url = f"http://127.0.0.1:{self._port}"
        self.heads = []  # the request line and the headers that each connection began with
        self.on_connect = None
        self._stack = contextlib.AsyncExitStack()

    @contextlib.asynccontextmanager
    async def running(self):
        async with self._stack:
            await self._listen(self._serve, self._port)
            yield self

    async def tls_front(self, port):
        """A new port that speaks TLS, with a certificate from `authority`, in front of a plain one."""

        async def serve(reader, writer):
            await _relay(reader, writer, port)

        front = free_port()
        await self._listen(serve, front, ssl=self._tls)
        return front

    async def _listen(self, serve, port, **options):
        server = await asyncio.start_server(serve, "127.0.0.1", port, **options)
        self._stack.callback(server.close)

    async def _serve(self, reader, writer):
        head = (await reader.readuntil(b"\r\n\r\n")).decode()
        self.heads.append(head)
        method, target, _ = head.split(" ", 2)
        host, _, port = target.removeprefix("http://").partition("/")[0].partition(":")
        assert host == HOST
        if method != "CONNECT":
            await _relay(reader, writer, int(port), head.replace(f"http://{host}:{port}", "", 1).encode())
        elif self.on_connect:
            with contextlib.closing(writer):
                await self.on_connect(reader, writer)
        else:
            writer.write(b"HTTP/1.1 200 Connection established\r\n\r\n")
            await _relay(reader, writer, int(port))


async def _relay(reader, writer, port, already_read=b""):
    server_reader, server_writer = await asyncio.open_connection("127.0.0.1", port)
    server_writer.write(already_read)
    await asyncio.gather(_copy(reader, server_writer), _copy(server_reader, writer))


async def _copy(reader, writer):
    with contextlib.closing(writer), contextlib.suppress(OSError):
        while not reader.at_eof():
            writer.write(await reader.read(2**16))
