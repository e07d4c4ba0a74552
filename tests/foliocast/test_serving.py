"""The limits that every listener has."""

import asyncio
import contextlib

import pytest
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response, StreamingResponse

from foliocast.process import serving
from tests.harness.waiting import until

GET = b"GET / HTTP/1.1\r\nHost: a\r\n\r\n"
STREAM = b"GET /stream HTTP/1.1\r\nHost: a\r\n\r\n"
CHUNKED = b"POST / HTTP/1.1\r\nHost: a\r\nTransfer-Encoding: chunked\r\n\r\n"


class Peer(asyncio.Protocol):
    """A client that sends what it is told to, and keeps what comes back."""

    def __init__(self):
        self.received = b""
        self.closed = False

    def connection_made(self, transport):
        self.transport = transport

    def data_received(self, data):
        self.received += data

    def connection_lost(self, error):
        self.closed = True

    async def status(self):
        await until(lambda: self.received or self.closed, 5)
        return self.received[9:12].decode()


class Site:
    """`/stream` sends what is put in `events`. Any other path reads the request's body, and answers."""

    def __init__(self, stack, clock):
        self.events = asyncio.Queue()
        self.streams = 0
        self._stack = stack
        self._clock = clock

    async def start(self, **options):
        listener = serving.listen("127.0.0.1", 0)
        self._address = listener.getsockname()
        await self._stack.enter_async_context(serving.serving(self._app, listener, monotonic=self._clock, **options))

    async def connect(self, data=b""):
        transport, peer = await asyncio.get_running_loop().create_connection(Peer, *self._address)
        self._stack.callback(transport.abort)
        transport.write(data)
        return peer

    async def catch_up(self):
        """Once a later request is answered, the server has read what was sent before it."""
        assert await (await self.connect(GET)).status() == "200"

    async def _app(self, scope, receive, send):
        if scope["path"] == "/stream":
            self.streams += 1
            await StreamingResponse(self._stream())(scope, receive, send)
            self.streams -= 1
            return
        with contextlib.suppress(ClientDisconnect):
            await Request(scope, receive).body()
            await Response("ok")(scope, receive, send)

    async def _stream(self):
        while True:
            yield await self.events.get()


@pytest.fixture
async def site(clock):
    async with contextlib.AsyncExitStack() as stack:
        yield Site(stack, clock)


def with_head_of(size):
    start = b"GET / HTTP/1.1\r\nHost: a\r\nPadding: "
    return start + b"x" * (size - len(start) - 4) + b"\r\n\r\n"


async def test_a_request_s_head_may_have_64_kib_and_no_more(site):
    await site.start()
    assert await (await site.connect(with_head_of(65_536))).status() == "200"
    assert await (await site.connect(with_head_of(65_537))).status() == "431"


@pytest.mark.parametrize(
    "data",
    [
        b"GET /" + b"x" * 200_000,
        b"GET / HTTP/1.1\r\n" + b"A: b\r\n" * 40_000,
        CHUNKED + b"1\r\nx\r\n0\r\n" + b"A: b\r\n" * 40_000,
        STREAM + GET * 100,
    ],
    ids=["path", "headers", "trailers", "pipelined requests"],
)
async def test_nothing_that_the_server_would_have_to_keep_can_be_sent_without_end(site, data):
    await site.start()
    peer = await site.connect(data)
    await until(lambda: peer.closed, 5)


async def test_neither_a_body_nor_earlier_requests_count_toward_the_head(site):
    await site.start()
    peer = await site.connect(CHUNKED + (b"1000\r\n" + b"x" * 4096 + b"\r\n") * 100 + b"0\r\n\r\n")
    for answered in range(1, 30):
        await until(lambda: peer.received.count(b"200 OK") == answered)  # noqa: B023
        peer.transport.write(with_head_of(40_000))


async def test_a_request_has_30_s_to_arrive_an_idle_connection_65_and_a_stream_any_time(site, clock):
    await site.start()
    slow = [await site.connect(data) for data in (b"", b"GET / HTTP/1.1\r\nA: ", CHUNKED + b"ff\r\n")]
    idle = await site.connect(GET)
    stream = await site.connect(STREAM)
    await site.catch_up()
    clock.now += 29
    for peer in slow[1:]:
        peer.transport.write(b"x")
    await site.catch_up()
    assert not any(peer.closed for peer in slow)
    clock.now += 2
    await until(lambda: all(peer.closed for peer in slow), 5)
    assert not idle.closed
    clock.now += 3600
    await until(lambda: idle.closed, 5)
    site.events.put_nowait(b"still here")
    await until(lambda: b"still here" in stream.received)


async def test_a_stream_that_its_client_does_not_read_is_closed(site, clock):
    await site.start()
    peer = await site.connect(STREAM)
    await peer.status()
    peer.transport.pause_reading()
    site.events.put_nowait(b"x" * 2**25)
    await until(site.events.empty)
    await site.catch_up()
    clock.now += 66
    await until(lambda: site.streams == 0, 5)


async def test_a_full_listener_closes_the_longest_silent_connection_and_never_a_stream(site):
    await site.start(max_connections=3)
    stream = await site.connect(STREAM)
    await stream.status()
    older = await site.connect()
    newer = await site.connect()
    await site.catch_up()
    await until(lambda: older.closed, 5)
    assert not newer.closed
    assert not stream.closed


async def test_a_listener_that_is_full_of_work_says_so_until_there_is_room(site):
    await site.start(max_connections=1)
    stream = await site.connect(STREAM)
    await stream.status()
    assert await (await site.connect()).status() == "503"
    stream.transport.close()
    await until(lambda: site.streams == 0)
    await site.catch_up()
