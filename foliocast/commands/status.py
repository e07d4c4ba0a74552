"""`foliocast status`."""

import contextlib
import time

from foliocast.bootstrap.connector import Connector
from foliocast.settings import Settings
from foliocast.terminal import tables
from portfolio.deadline import Deadline
from schemas import wire
from schemas.errors import Failure


async def show(settings: Settings, *, as_json: bool) -> None:
    settings.require_backend()
    settings.own_account()
    async with contextlib.aclosing(Connector(settings)) as connector:
        desk = (await connector.open()).own_desk
        try:
            answer = (await desk.read(Deadline.starting(time.time(), settings.service.timeout))).status()
        except Failure as failure:
            if as_json:
                print(wire.encode(failure.reply()).decode())
            raise
    if as_json:
        print(answer)
    else:
        tables.print_answer(answer)
