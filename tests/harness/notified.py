"""A server on loopback that takes Apprise's json:// messages, and can fail or hang."""

import asyncio
import contextlib

from starlette.requests import Request
from starlette.responses import Response

from foliocast.process import serving
from tests.harness.processes import free_port

SECRET = "s3cret-of-the-hook"


class Hook:
    def __init__(self):
        self.port = free_port()
        self.url = f"json://user:{SECRET}@127.0.0.1:{self.port}/{SECRET}"
        self.status = 200
        self.answering = asyncio.Event()
        self.answering.set()
        self.tried = []
        """The text of each request, also of one that failed or hangs."""
        self.accepted = []
        self.answered = 0

    async def __call__(self, scope, receive, send):
        text = (await Request(scope, receive).json())["message"]
        self.tried.append(text)
        await self.answering.wait()
        self.answered += 1
        if self.status == 200:
            self.accepted.append(text)
        await Response(f"the answer quotes {SECRET}", self.status)(scope, receive, send)


@contextlib.asynccontextmanager
async def hook():
    server = Hook()
    async with serving.serving(server, serving.listen("127.0.0.1", server.port)):
        try:
            yield server
        finally:
            server.answering.set()
