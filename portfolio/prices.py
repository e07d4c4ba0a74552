"""The prices of some stocks and options, from quotes and chains."""

import contextlib
from collections import defaultdict
from datetime import date
from typing import Protocol

from portfolio.deadline import Deadline
from runtime.tasks import together
from schemas.errors import Failure
from schemas.instruments import Instrument
from schemas.market import Chain, ChainRequest, Price, Quote, Quotes
from schemas.rules.arguments import MAX_QUOTES
from schemas.rules.what_if import prices
from schemas.rules.what_if.prices import MarketPrices, PricesNeeded

USUAL_STRIKES = 100
"""The most that the platform API gives in one chain."""
ALL_STRIKES = 1000
"""A broker gives as many as it is asked for."""

_Answers = dict[Instrument, Price | Failure]


class PriceSource(Protocol):
    """`AccountService`, or the gate's `FactReader`, which has no cache."""

    async def quotes(self, symbols: list[str], deadline: Deadline) -> Quote | Quotes: ...

    async def chain(self, request: ChainRequest, deadline: Deadline) -> Chain: ...


async def fetch_prices(source: PriceSource, needed: PricesNeeded, deadline: Deadline) -> MarketPrices:
    """It raises no `Failure`. What a missing price means is for the caller's rules."""
    batches = [needed.symbols[start : start + MAX_QUOTES] for start in range(0, len(needed.symbols), MAX_QUOTES)]
    by_chain: dict[tuple[str, date | None], list[Instrument]] = defaultdict(list)
    for option in needed.options:
        by_chain[option.symbol, option.expiration].append(option)
    parts = await together(
        *(_stock_prices(source, batch, deadline) for batch in batches),
        *(_option_prices(source, options, deadline) for options in by_chain.values()),
    )
    answers = {instrument.key: answer for part in parts for instrument, answer in part.items()}
    return MarketPrices(
        found={key: answer for key, answer in answers.items() if isinstance(answer, Price)},
        failures={key: answer for key, answer in answers.items() if isinstance(answer, Failure)},
    )


async def _stock_prices(source: PriceSource, symbols: list[str], deadline: Deadline) -> _Answers:
    try:
        answer = await source.quotes(symbols, deadline)
    except Failure as failure:
        return {Instrument(symbol): failure for symbol in symbols}
    quotes = {symbols[0]: answer} if isinstance(answer, Quote) else answer.quotes
    return {Instrument(symbol): prices.stock_price(quote) for symbol, quote in quotes.items() if quote}


async def _option_prices(source: PriceSource, options: list[Instrument], deadline: Deadline) -> _Answers:
    """Of options that share an underlying and an expiration."""
    request = ChainRequest(options[0].symbol, options[0].expiration, USUAL_STRIKES)
    try:
        chain = await source.chain(request, deadline)
    except Failure as failure:
        return dict.fromkeys(options, failure)
    if any(_may_be_cut_off(option, chain) for option in options):
        with contextlib.suppress(Failure):  # a platform refuses so many
            chain = await source.chain(request._replace(strike_count=ALL_STRIKES), deadline)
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
