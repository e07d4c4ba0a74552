"""All that the page can ask about an account or a group. None of it changes anything."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from typing import TYPE_CHECKING

from msgspec.structs import asdict, replace

from portfolio.alerts import AccountAlerts
from portfolio.deadline import Deadline
from portfolio.groups.alerts import group_alerts
from portfolio.groups.what_if import group_what_if
from portfolio.history.requests import PerformanceRequest, TradesRequest
from portfolio.views.overview import overview_of
from portfolio.views.profit_curve import profit_curve
from portfolio.views.warnings import for_a_person
from portfolio.what_if import MOST_WITHOUT_A_THREAD, what_if
from runtime.imports import import_in_thread
from schemas.groups import AnySnapshot
from schemas.overview import Overview
from schemas.rules import arguments
from schemas.rules.history.times import PERIODS
from schemas.rules.what_if.request import parse_request

if TYPE_CHECKING:
    from portfolio.groups.service import AccountOrGroup

Given = Mapping[str, object]

LARGEST_EFFECTS = 5
TRADES_SHOWN_AT_ONCE = 10
MOST_TRADES = 1_000_000


async def answer(scope: "AccountOrGroup", question: object, given: Given, deadline: Deadline) -> object:
    """Raises `Failure`."""
    return await _QUESTIONS[arguments.choice("question", question, tuple(_QUESTIONS))](scope, given, deadline)


async def overview(scope: "AccountOrGroup", snapshot: AnySnapshot, age_ms: int) -> Overview:
    def compute() -> Overview:
        return overview_of(snapshot, scope.name, age_ms=age_ms, has_database=scope.has_database)

    return compute() if len(snapshot.positions) <= MOST_WITHOUT_A_THREAD else await asyncio.to_thread(compute)


async def _overview(scope: "AccountOrGroup", given: Given, deadline: Deadline) -> object:
    read = await scope.read(deadline)
    return await overview(scope, read.snapshot, read.age_ms)


async def _equity_curve(scope: "AccountOrGroup", given: Given, deadline: Deadline) -> object:
    period = arguments.choice("period", given.get("period"), PERIODS)
    benchmark = None if arguments.unset(given.get("benchmark")) else arguments.symbol("benchmark", given["benchmark"])
    await import_in_thread("portfolio.views.equity_curve")  # it loads SQLAlchemy
    from portfolio.views.equity_curve import equity_curve

    return await equity_curve(scope, PerformanceRequest(period, benchmark=benchmark), deadline)


async def _trades(scope: "AccountOrGroup", given: Given, deadline: Deadline) -> object:
    offset = arguments.whole("offset", given.get("offset", 0), 0, MOST_TRADES)
    page, _ = await scope.history().trades(TradesRequest(offset=offset, size=TRADES_SHOWN_AT_ONCE), deadline)
    return replace(page, warnings=for_a_person(page.warnings))


async def _alerts(scope: "AccountOrGroup", given: Given, deadline: Deadline) -> object:
    listed = await (group_alerts(scope, deadline) if scope.is_group else AccountAlerts(scope).listed(deadline))
    newest_first = reversed(listed.alerts)
    armed_first = sorted(newest_first, key=lambda alert: alert.status != "armed")
    rows = [{**asdict(alert), "value": listed.values.get(alert.alert_id, alert.value)} for alert in armed_first]
    return {"alerts": rows, "warnings": for_a_person(listed.warnings)}


async def _what_if(scope: "AccountOrGroup", given: Given, deadline: Deadline) -> object:
    request = parse_request(_sliders(given))
    result, _ = await (group_what_if(scope, request, deadline) if scope.is_group else what_if(scope, request, deadline))
    return {
        "equity": result.after.equity,
        "pl": result.pl,
        "positions": result.positions[:LARGEST_EFFECTS],
        "warnings": for_a_person(result.warnings),
    }


async def _profit_curve(scope: "AccountOrGroup", given: Given, deadline: Deadline) -> object:
    return await profit_curve(scope, parse_request(_sliders(given)).scenario, deadline)


def _sliders(given: Given) -> Given:
    return {name: given.get(name) for name in ("price_change_pct", "vol_change_points", "days")}


_QUESTIONS: dict[str, Callable[["AccountOrGroup", Given, Deadline], Awaitable[object]]] = {
    "overview": _overview,
    "equity_curve": _equity_curve,
    "trades": _trades,
    "alerts": _alerts,
    "what_if": _what_if,
    "profit_curve": _profit_curve,
}
