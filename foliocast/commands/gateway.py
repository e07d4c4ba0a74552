"""`foliocast gateway`."""

import time
from typing import TYPE_CHECKING

from foliocast import __version__
from foliocast.lobby import Lobby
from foliocast.settings import Settings
from mcp_gateway.policy import Call
from mcp_gateway.server import Context, create_server
from mcp_gateway.stdio import serve_stdio

if TYPE_CHECKING:
    from mcp_gateway.desk import Desk


async def on_stdio(settings: Settings) -> None:
    settings.require_backend()
    settings.own_account()
    lobby = Lobby(settings)

    async def find_desk(context: Context, call: Call) -> "Desk":
        return (await lobby.office(call)).own_desk

    try:
        # The stack starts after the handshake is answered, so as not to compete with it.
        await serve_stdio(create_server(find_desk, settings.policy, time.time, version=__version__), lobby.prepare)
    finally:
        await lobby.aclose()
