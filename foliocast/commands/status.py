"""`foliocast status`."""

import contextlib
import time

from foliocast import tables
from foliocast.lobby import Lobby
from foliocast.settings import Settings
from mcp_gateway.policy import Call
from schemas import wire
from schemas.errors import Failure


async def show(settings: Settings, *, as_json: bool) -> None:
    settings.require_backend()
    settings.own_account()
    async with contextlib.aclosing(Lobby(settings)) as lobby:
        desk = (await lobby.open()).own_desk
        try:
            answer = (await desk.read(Call.starting(time.time(), settings.policy.timeout))).status()
        except Failure as failure:
            if as_json:
                print(wire.encode(failure.reply()).decode())
            raise
    if as_json:
        print(answer)
    else:
        tables.print_answer(answer)
