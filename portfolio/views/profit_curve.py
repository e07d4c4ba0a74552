"""What an account or a group would gain or lose, against the move of every underlying."""

import asyncio
from dataclasses import replace
from decimal import Decimal
from typing import TYPE_CHECKING

import msgspec

from portfolio.deadline import Deadline
from portfolio.prices import fetch_prices
from schemas.errors import Failure
from schemas.rules.assembly import total
from schemas.rules.what_if.account import WhatIfAccount
from schemas.rules.what_if.prices import prices_needed
from schemas.rules.what_if.request import WhatIfRequest
from schemas.rules.what_if.scenario import Scenario

if TYPE_CHECKING:
    from portfolio.groups.service import AccountOrGroup
    from portfolio.service import AccountService

MOVES = [Decimal(move) for move in range(-30, 31, 2)]


class ProfitPoint(msgspec.Struct, frozen=True):
    """`pl` is None if it is not known."""

    price_change_pct: Decimal
    pl: Decimal | None


class ProfitCurve(msgspec.Struct, frozen=True):
    """One point for each of `MOVES`."""

    points: list[ProfitPoint]


async def profit_curve(scope: "AccountOrGroup", scenario: Scenario, deadline: Deadline) -> ProfitCurve:
    """With the scenario's volatility and days."""
    scenarios = [replace(scenario, price_change_pct=move) for move in MOVES]
    if not scope.is_group:
        profits = await _profits(scope, scenarios, deadline)
    else:
        outcomes = await scope.each(lambda member: _profits(member, scenarios, deadline))
        curves = [[None] * len(MOVES) if isinstance(each, Failure) else each for each in outcomes.values()]
        profits = [total(at_one_move) for at_one_move in zip(*curves, strict=True)]
    return ProfitCurve([ProfitPoint(move, pl) for move, pl in zip(MOVES, profits, strict=True)])


async def _profits(service: "AccountService", scenarios: list[Scenario], deadline: Deadline) -> list[Decimal | None]:
    snapshot = (await service.read(deadline)).snapshot
    market = await fetch_prices(service, prices_needed(snapshot, WhatIfRequest(scenarios[0])), deadline)

    def compute() -> list[Decimal | None]:
        account = WhatIfAccount(snapshot, prices=market)
        return [account.under(scenario).pl for scenario in scenarios]

    return await asyncio.to_thread(compute)
