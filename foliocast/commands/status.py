"""`foliocast status`."""

from foliocast.commands.own_account import own_service
from foliocast.settings import Settings
from foliocast.terminal import json_lines, tables
from mcp_gateway import answers
from schemas.rules.history.times import When


async def show(settings: Settings, at: When | None, *, as_json: bool) -> None:
    async with own_service(settings, as_json=as_json, needs_database=at is not None) as service:
        if at is None:
            answer = await answers.read_status(service, service.new_deadline())
        else:
            read = await service.history().read_at(at, service.new_deadline())
            answer = answers.EncodedStatus(read.snapshot, service.options.max_positions).of(read)
    if as_json:
        json_lines.print_line(answer.encode())
    else:
        tables.print_answer(answer)
