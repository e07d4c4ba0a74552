"""Plain HTTP clients of the gateways and of the backend. The official MCP client would cost more CPU than a gateway."""

import contextlib
import time

import aiohttp

from tests.soak.record import API, TIMEOUT, Call, exact


class Gateways:
    def __init__(self, session, urls):
        self._session = session
        self._urls = urls
        self.names = list(urls)

    async def call(self, gateway, token, tool, arguments, patience=TIMEOUT + 2):
        """Hangs up after `patience` seconds."""
        message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": tool, "arguments": arguments}}
        headers = {"Authorization": f"Bearer {token}", "Accept": "application/json, text/event-stream"}
        timeout = aiohttp.ClientTimeout(patience)
        began = time.time()
        status = None
        text = ""
        with contextlib.suppress(aiohttp.ClientError, TimeoutError):
            async with self._session.post(self._urls[gateway], json=message, headers=headers, timeout=timeout) as reply:
                text = await reply.text()
                status = reply.status
        if status == 200:
            text = exact(text)["result"]["content"][0]["text"]
        return Call(gateway, tool, arguments, began, time.time(), status, text)

    async def call_for(self, account, gateway, tool, arguments, **options):
        """The call is noted in the account's record."""
        call = await self.call(gateway, account.token, tool, arguments, **options)
        account.calls.append(call)
        return call


class Backend:
    """Its methods raise `aiohttp.ClientError` or `TimeoutError`."""

    def __init__(self, session, url):
        self._session = session
        self._url = url + API

    async def request(self, account, method, path, **options):
        headers = {"Authorization": f"Bearer {account.token}"}
        options |= {"headers": headers, "timeout": aiohttp.ClientTimeout(TIMEOUT), "raise_for_status": True}
        async with self._session.request(method, self._url + path, **options) as reply:
            return await reply.text()

    async def activity(self, account):
        """Every page."""
        pages = [await self.request(account, "GET", "/activity")]
        while exact(pages[-1])["more"]:
            pages.append(await self.request(account, "GET", "/activity", params={"cursor": exact(pages[-1])["cursor"]}))
        return pages
