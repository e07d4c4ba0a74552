"""`foliocast status`."""

from foliocast.commands.account_choice import chosen_service
from foliocast.settings import Settings
from foliocast.terminal import json_lines, tables
from mcp_gateway import answers
from portfolio.capping import capped
from portfolio.results import AnyRead
from schemas.rules.history.times import When


async def show(settings: Settings, account: str | None, at: When | None, *, as_json: bool) -> None:
    read: AnyRead
    async with chosen_service(settings, account, as_json=as_json, needs_database=at is not None) as service:
        if at is None:
            read = await service.read(service.new_deadline())
        else:
            read = await service.history().read_at(at, service.new_deadline())
    most = settings.service.max_positions
    if as_json:
        json_lines.print_line(answers.EncodedStatus(read.snapshot, most).of(read).encode())
    else:
        tables.print_read(capped(read.snapshot, most).snapshot, read.source, read.age_ms)
