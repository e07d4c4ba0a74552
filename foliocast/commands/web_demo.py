"""`foliocast web --demo`: the page, on a throwaway stack whose account has a year behind it."""

import asyncio
import contextlib
import logging
import tempfile
import time
from collections.abc import Mapping
from decimal import Decimal

from foliocast.bootstrap.connector import Connector
from foliocast.commands import demo_account
from foliocast.commands.web import serve_page
from foliocast.process import Address
from foliocast.settings import Settings, throwaway_settings
from foliocast.stack.folder import StackFolder
from foliocast.stack.supervisor import Supervisor
from paper_backend import accounts
from portfolio.alerts import AccountAlerts
from portfolio.service import AccountService
from runtime.tasks import together
from schemas.errors import Failure
from schemas.market import Quote
from schemas.rules.alert_arguments import alert_request
from schemas.rules.order_validation import validate_order

RULES = {"FOLIOCAST_MAX_ORDER": "15000", "FOLIOCAST_MAX_DAILY": "30000", "FOLIOCAST_APPROVE_OVER": "5000"}
AGENT = "the demo's agent"
LOOK_EVERY = 0.5


async def serve_demo(settings: Settings, address: Address, *, opens_browser: bool) -> None:
    """Until cancelled. Nothing of it is kept."""
    with tempfile.TemporaryDirectory(prefix="foliocast-demo-") as home:
        token = accounts.new_token()
        own = {"TRADING_TOKEN": token, "FOLIOCAST_TIMEOUT": "30", "CACHE_TTL_PORTFOLIO": "4", **RULES}
        hosts = {"FOLIOCAST_ALLOWED_HOSTS": ",".join(settings.allowed_hosts)}
        settings = throwaway_settings(settings.environ, home).with_variables(own | hosts)
        await asyncio.to_thread(demo_account.create, settings.paper_path, token, time.time())
        supervisor = Supervisor(settings, StackFolder.of(settings), echo=logging.ERROR)
        await supervisor.claim()
        async with supervisor.running(), contextlib.aclosing(Connector(settings)) as connector:
            service = (await connector.open()).own_service
            assert not service.is_group
            waiting = await _trade(service)
            await together(
                serve_page(settings, address, opens_browser=opens_browser), _confirm_once_approved(service, waiting)
            )


async def _trade(service: AccountService) -> str:
    """As an agent would. Returns the id of the order that waits for approval."""

    async def place(**terms: object) -> str:
        plan = await service.plan(validate_order(terms), service.new_deadline(), by=AGENT)
        await service.confirm(plan.answer.trade_id, service.new_deadline(), by=AGENT)
        return plan.answer.trade_id

    async def below_the_market(symbol: str, percent: int) -> Decimal:
        quote = await service.quotes([symbol], service.new_deadline())
        assert isinstance(quote, Quote) and quote.last
        return Decimal(round(quote.last * (100 - percent) / 100))

    async def set_alert(given: Mapping[str, object]) -> None:
        await AccountAlerts(service).arm(alert_request(given), service.new_deadline())

    await place(symbol="VTI", side="buy", quantity=2)
    await place(
        symbol="AMZN", side="buy", quantity=10, limit_price=await below_the_market("AMZN", 6), time_in_force="gtc"
    )
    await place(
        symbol="NVDA", side="sell", quantity=15, stop_price=await below_the_market("NVDA", 12), time_in_force="gtc"
    )
    with contextlib.suppress(Failure):  # so that the audit trail has a refusal
        await place(symbol="TSLA", side="buy", amount=40_000)
    waiting = await place(symbol="MSFT", side="buy", quantity=int(8000 / await below_the_market("MSFT", 0)))
    await together(
        set_alert({"metric": "day_pl_pct", "direction": "below", "threshold": -2, "note": "Review the stops"}),
        set_alert({"metric": "weight_pct", "symbol": "NVDA", "direction": "above", "threshold": 15, "note": "Trim it"}),
    )
    return waiting


async def _confirm_once_approved(service: AccountService, trade_id: str) -> None:
    oversight = (await service.gate()).oversight(AGENT)
    while True:
        await asyncio.sleep(LOOK_EVERY)
        [found] = await oversight.named(trade_id)
        if found.order.has_ended:
            return
        if found.order.state == "approved" and not await oversight.halts():
            with contextlib.suppress(Failure):
                await service.confirm(trade_id, service.new_deadline(), by=AGENT)
