"""`foliocast status`."""

import contextlib

from foliocast.bootstrap.connector import Connector
from foliocast.settings import Settings
from foliocast.terminal import json_lines, tables
from mcp_gateway import answers
from schemas import wire
from schemas.errors import Failure


async def show(settings: Settings, *, as_json: bool) -> None:
    settings.require_backend()
    settings.own_account()  # refuses several accounts before anything starts
    async with contextlib.aclosing(Connector(settings)) as connector:
        connections = await connector.open()
        service = connections.own_service
        try:
            answer = await answers.read_status(service, service.new_deadline())
        except Failure as failure:
            if as_json:
                json_lines.print_line(wire.encode(failure.reply()))
            raise
    if as_json:
        json_lines.print_line(answer.encode())
    else:
        tables.print_answer(answer)
