"""`foliocast history` and `foliocast trades`."""

import logging
import sys

from foliocast.commands.account_choice import connected_service
from foliocast.settings import Settings
from foliocast.terminal import history_view, json_lines, trades_csv
from mcp_gateway import answers
from portfolio.deadline import Deadline
from portfolio.history.requests import PerformanceRequest, TradesRequest
from schemas.errors import CommandFailed

log = logging.getLogger(__name__)

MOST_EXPORTED = 500_000
EXPORT_SECONDS = 60


async def show_history(settings: Settings, account: str | None, request: PerformanceRequest, *, as_json: bool) -> None:
    async with connected_service(settings, account, as_json=as_json, needs_database=True) as service:
        performance, read = await service.history().performance(request, service.new_deadline())
    if as_json:
        json_lines.print_line(answers.with_freshness(performance, read).encode())
    else:
        history_view.print_performance(performance, read.snapshot)


async def show_trades(
    settings: Settings, account: str | None, request: TradesRequest, *, as_json: bool, as_csv: bool
) -> None:
    exports = as_json or as_csv
    async with connected_service(settings, account, as_json=as_json, needs_database=True) as service:
        if exports:
            deadline = Deadline.after(max(EXPORT_SECONDS, settings.service.timeout))
            page, read = await service.history().trades(request._replace(size=MOST_EXPORTED), deadline)
        else:
            page, read = await service.history().trades(request, service.new_deadline())
    if exports and page.next_offset is not None:
        raise CommandFailed(
            f"There are over {MOST_EXPORTED:,} such trades. Export them in parts, with --start and --end."
        )
    if as_json:
        json_lines.print_line(answers.with_freshness(page, read).encode())
    elif as_csv:
        for warning in page.warnings:
            log.warning("%s: %s", warning.code, warning.message)
        sys.stdout.buffer.write(trades_csv.text(page.trades, of_a_group=service.is_group).encode())
    else:
        history_view.print_trades(page)
