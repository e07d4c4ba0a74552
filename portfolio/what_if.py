"""A what-if on an account: its snapshot, the prices that the snapshot lacks, and then the pure rules."""

import asyncio
from typing import TYPE_CHECKING

from msgspec.structs import replace

from portfolio.deadline import Deadline
from portfolio.prices import fetch_prices
from portfolio.results import Answered
from schemas.rules.groups.what_if import MemberWhatIf
from schemas.rules.what_if import prices
from schemas.rules.what_if.account import WhatIfAccount
from schemas.rules.what_if.request import WhatIfRequest
from schemas.rules.what_if.results import WhatIf
from schemas.snapshot import Notice

if TYPE_CHECKING:
    from portfolio.service import AccountService

MOST_WITHOUT_A_THREAD = 50
"""More positions than this would hold up the event loop for some milliseconds."""
STALE = Notice("stale", "The backend is failing, so this starts from an old snapshot. `freshness` has its age.")


async def what_if(service: "AccountService", request: WhatIfRequest, deadline: Deadline) -> Answered[WhatIf]:
    """It only reads: nothing is planned or sent."""
    for item in request.items:
        if item.account is not None:
            await service.select(item.account, deadline, f"trades[{item.place}].account")
    with_shares, read = await what_if_with_shares(service, request, deadline)
    return Answered(with_shares.result, service.aged(read))


async def what_if_with_shares(
    service: "AccountService", request: WhatIfRequest, deadline: Deadline
) -> Answered[MemberWhatIf]:
    """All of the request's trades are made in this account."""
    read = await service.read(deadline)
    market = await fetch_prices(service, prices.prices_needed(read.snapshot, request), deadline)

    def compute() -> MemberWhatIf:
        account = WhatIfAccount(read.snapshot, request.trades, market, [item.place for item in request.items])
        result = account.under(request.scenario)
        if read.source == "stale":
            result = replace(result, warnings=[*result.warnings, STALE])
        return MemberWhatIf(result, read.snapshot.stock_positions, account.stocks)

    if len(read.snapshot.positions) <= MOST_WITHOUT_A_THREAD:
        return Answered(compute(), read)
    return Answered(await asyncio.to_thread(compute), read)
