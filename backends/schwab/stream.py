"""Schwab's stream of account activity. Its messages are undocumented, so we read only which account has changed."""

import asyncio
from collections.abc import AsyncGenerator
from typing import Any

from backends.brokerage.rows import Row
from backends.brokerage.sockets import HANDSHAKE_TIMEOUT, JsonSocket, json_socket
from backends.protocol import StreamUpdate
from backends.schwab.client import SchwabClient
from schemas.errors import Failure

PREFERENCES = "/trader/v1/userPreference"
_SUCCESS_CODES = (0, 26, 27, 28, 29)
"""Besides 0, each kind of subscription command has a code of its own for success."""

# The fields of an activity message have numbers for names.
_ACCOUNT_FIELD = "1"
_MESSAGE_TYPE_FIELD = "2"


async def updates(client: SchwabClient) -> AsyncGenerator[StreamUpdate]:
    """The updates of one connection."""
    info = await _streamer_info(client)
    async with json_socket(info["streamerSocketUrl"], "Schwab") as socket:
        token = await client.tokens.valid_token()
        login = {
            "Authorization": token.access_token,
            "SchwabClientChannel": info.get("schwabClientChannel"),
            "SchwabClientFunctionId": info.get("schwabClientFunctionId"),
        }
        await _command(socket, info, 0, "ADMIN", "LOGIN", login)
        await _command(socket, info, 1, "ACCT_ACTIVITY", "SUBS", {"keys": "Account Activity", "fields": "0,1,2,3"})
        yield StreamUpdate(connected=True)
        while True:
            for account_id in _changed_accounts(await socket.receive()):
                yield StreamUpdate(account_id or None)


def _changed_accounts(message: Row) -> list[str]:
    """Each account that the message tells of, once. Activity that names no account gives ""."""
    account_ids = []
    for data in message.children("data"):
        if data.text("service") != "ACCT_ACTIVITY":
            continue
        for item in data.children("content"):
            if item.text(_MESSAGE_TYPE_FIELD) != "SUBSCRIBED":
                account_ids.append(item.text(_ACCOUNT_FIELD))
    return list(dict.fromkeys(account_ids))


async def _streamer_info(client: SchwabClient) -> dict[str, Any]:
    """The stream's address, and the ids that its commands must carry."""
    try:
        async with asyncio.timeout(HANDSHAKE_TIMEOUT):
            reply: Any = await client.get(PREFERENCES, Any)
    except TimeoutError:
        raise Failure("backend_unavailable", f"Schwab did not answer GET {PREFERENCES}.") from None
    # Schwab's specification has a list of one object, and its server has been seen to send the object alone.
    preferences = Row(reply[0] if isinstance(reply, list) and reply else reply)
    # The access token is sent on the stream, so the stream must be encrypted if the API is.
    schemes = "wss://" if client.login.api_url.startswith("https:") else ("ws://", "wss://")
    for info in preferences.children("streamerInfo"):
        if info.text("streamerSocketUrl").startswith(schemes):
            return info.fields
    raise client.api.bad_reply(f"GET {PREFERENCES}", "`streamerInfo` has no secure `streamerSocketUrl`")


async def _command(
    socket: JsonSocket, info: dict[str, Any], request_id: int, service: str, command: str, parameters: dict[str, Any]
) -> None:
    """Send a command and wait for its response. Raises `Failure` if Schwab refuses it."""
    request = {
        "service": service,
        "command": command,
        "requestid": str(request_id),
        "SchwabClientCustomerId": info.get("schwabClientCustomerId"),
        "SchwabClientCorrelId": info.get("schwabClientCorrelId"),
        "parameters": parameters,
    }
    async with asyncio.timeout(HANDSHAKE_TIMEOUT):
        await socket.send({"requests": [request]})
        response = await _receive_response(socket)
    code = response.child("content").count("code")
    if code not in _SUCCESS_CODES:
        raise Failure("backend_unavailable", f"Schwab's order stream refused {command} with code {code}.")


async def _receive_response(socket: JsonSocket) -> Row:
    """The next response to a command. Other messages, such as heartbeats, are skipped."""
    while True:
        message = await socket.receive()
        responses = message.children("response")
        if responses:
            return responses[0]
