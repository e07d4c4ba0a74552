"""Schwab's stream of account activity. Its messages are undocumented, so each is only a signal."""

import asyncio
from collections.abc import AsyncGenerator
from typing import Any

from backends.brokerage.rows import Row
from backends.brokerage.sockets import HANDSHAKE_TIMEOUT, JsonSocket, json_socket
from backends.protocol import StreamUpdate
from backends.schwab.client import SchwabClient
from schemas.errors import Failure

PREFERENCES = "/trader/v1/userPreference"


async def signals(session: SchwabClient) -> AsyncGenerator[StreamUpdate]:
    info = await _streamer_info(session)
    async with json_socket(info["streamerSocketUrl"], "Schwab") as socket:
        login = {
            "Authorization": (await session.tokens.access()).access_token,
            "SchwabClientChannel": info.get("schwabClientChannel"),
            "SchwabClientFunctionId": info.get("schwabClientFunctionId"),
        }
        await _command(socket, info, 0, "ADMIN", "LOGIN", login)
        await _command(socket, info, 1, "ACCT_ACTIVITY", "SUBS", {"keys": "Account Activity", "fields": "0,1,2,3"})
        yield StreamUpdate(connected=True)
        while True:
            message = await socket.receive()
            activity = [data for data in message.children("data") if data.text("service") == "ACCT_ACTIVITY"]
            items = [item for data in activity for item in data.children("content") if item.text("2") != "SUBSCRIBED"]
            for account_id in dict.fromkeys(item.text("1") for item in items):
                yield StreamUpdate(account_id or None)


async def _streamer_info(session: SchwabClient) -> dict[str, Any]:
    try:
        async with asyncio.timeout(HANDSHAKE_TIMEOUT):
            preferences = Row(await session.get(PREFERENCES, dict[str, Any]))
    except TimeoutError:
        raise Failure("backend_unavailable", f"Schwab did not answer GET {PREFERENCES}.") from None
    # The access token goes there, so it must be as well protected as the API itself.
    schemes = "wss://" if session.login.api_url.startswith("https:") else ("ws://", "wss://")
    for info in preferences.children("streamerInfo"):
        if info.text("streamerSocketUrl").startswith(schemes):
            return info.fields
    raise session.api.bad_reply(f"GET {PREFERENCES}", "`streamerInfo` has no secure `streamerSocketUrl`")


async def _command(
    socket: JsonSocket, info: dict[str, Any], number: int, service: str, command: str, parameters: dict[str, Any]
) -> None:
    request = {
        "service": service,
        "command": command,
        "requestid": str(number),
        "SchwabClientCustomerId": info.get("schwabClientCustomerId"),
        "SchwabClientCorrelId": info.get("schwabClientCorrelId"),
        "parameters": parameters,
    }
    async with asyncio.timeout(HANDSHAKE_TIMEOUT):
        await socket.send({"requests": [request]})
        while not (responses := (await socket.receive()).children("response")):
            pass
    if (code := responses[0].child("content").count("code")) != 0:
        raise Failure("backend_unavailable", f"Schwab's order stream refused {command} with code {code}.")
