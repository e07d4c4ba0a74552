"""A what-if on an account: its snapshot, the prices that the snapshot lacks, and then the pure rules."""

import asyncio
import contextlib
from collections import defaultdict
from datetime import date
from typing import TYPE_CHECKING

from msgspec.structs import replace

from portfolio.deadline import Deadline
from portfolio.results import Answered
from runtime.tasks import together
from schemas.errors import Failure
from schemas.instruments import Instrument
from schemas.market import Chain, ChainRequest, Price, Quote
from schemas.rules.arguments import MAX_QUOTES
from schemas.rules.groups.what_if import MemberWhatIf
from schemas.rules.what_if import prices
from schemas.rules.what_if.account import WhatIfAccount
from schemas.rules.what_if.prices import MarketPrices, PricesNeeded
from schemas.rules.what_if.request import WhatIfRequest
from schemas.rules.what_if.results import WhatIf
from schemas.snapshot import Notice

if TYPE_CHECKING:
    from portfolio.service import AccountService

USUAL_STRIKES = 100
"""The most that the platform API gives in one chain."""
ALL_STRIKES = 1000
"""A broker gives as many as it is asked for."""
MOST_WITHOUT_A_THREAD = 50
"""More positions than this would hold up the event loop for some milliseconds."""
STALE = Notice("stale", "The backend is failing, so this starts from an old snapshot. `freshness` has its age.")

_Answers = dict[Instrument, Price | Failure]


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


async def fetch_prices(service: "AccountService", needed: PricesNeeded, deadline: Deadline) -> MarketPrices:
    """It raises no `Failure`. Whether a missing price fails the what-if, or only nulls a total, is for the rules."""
    batches = [needed.symbols[start : start + MAX_QUOTES] for start in range(0, len(needed.symbols), MAX_QUOTES)]
    by_chain: dict[tuple[str, date | None], list[Instrument]] = defaultdict(list)
    for option in needed.options:
        by_chain[option.symbol, option.expiration].append(option)
    parts = await together(
        *(_stock_prices(service, batch, deadline) for batch in batches),
        *(_option_prices(service, options, deadline) for options in by_chain.values()),
    )
    answers = {instrument.key: answer for part in parts for instrument, answer in part.items()}
    return MarketPrices(
        found={key: answer for key, answer in answers.items() if isinstance(answer, Price)},
        failures={key: answer for key, answer in answers.items() if isinstance(answer, Failure)},
    )


async def _stock_prices(service: "AccountService", symbols: list[str], deadline: Deadline) -> _Answers:
    try:
        answer = await service.quotes(symbols, deadline)
    except Failure as failure:
        return {Instrument(symbol): failure for symbol in symbols}
    quotes = {symbols[0]: answer} if isinstance(answer, Quote) else answer.quotes
    return {Instrument(symbol): prices.stock_price(quote) for symbol, quote in quotes.items() if quote}


async def _option_prices(service: "AccountService", options: list[Instrument], deadline: Deadline) -> _Answers:
    """Of options that share an underlying and an expiration."""
    request = ChainRequest(options[0].symbol, options[0].expiration, USUAL_STRIKES)
    try:
        chain = await service.chain(request, deadline)
    except Failure as failure:
        return dict.fromkeys(options, failure)
    if any(_may_be_cut_off(option, chain) for option in options):
        with contextlib.suppress(Failure):  # a platform refuses so many
            chain = await service.chain(request._replace(strike_count=ALL_STRIKES), deadline)
    return {option: _price_in(chain, option) for option in options}


def _may_be_cut_off(option: Instrument, chain: Chain) -> bool:
    """Whether its strike lies beyond those that the chain has."""
    assert option.strike
    strikes = [contract.strike for contract in prices.contracts_like(option, chain)]
    return bool(strikes) and not min(strikes) <= option.strike <= max(strikes)


def _price_in(chain: Chain, option: Instrument) -> Price | Failure:
    wanted = option.strike
    assert wanted
    contracts = sorted(prices.contracts_like(option, chain), key=lambda contract: abs(contract.strike - wanted))
    if not contracts:
        return Failure("rejected", f"The chain of that day has no {option.option_type}s.")
    if contracts[0].strike != wanted:
        nearest = " and ".join(f"{contract.strike.normalize():f}" for contract in contracts[:2])
        return Failure("rejected", f"The chain does not list that strike. The nearest that it lists: {nearest}.")
    price = prices.option_price(contracts[0], chain)
    if price.mark is None:
        return Failure("rejected", "The chain lists it with no ask and no last price.")
    return price
