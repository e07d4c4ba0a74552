"""The market data that a what-if needs beside the snapshot."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal
from typing import NamedTuple

from schemas.errors import Failure
from schemas.instruments import Instrument
from schemas.market import Chain, Contract, Price, Quote
from schemas.rules.what_if.request import WhatIfRequest, instruments_of
from schemas.snapshot import Snapshot
from schemas.symbols import symbol_key

MAX_UNDERLYING_QUOTES = 100


@dataclass(frozen=True)
class MarketPrices:
    """What the backend said when it was asked. Both mappings are by the instrument's key."""

    found: Mapping[Instrument, Price] = field(default_factory=dict)
    failures: Mapping[Instrument, Failure] = field(default_factory=dict)
    """Why an instrument has no price, where that is known."""


class PricesNeeded(NamedTuple):
    """Each is spelled as the account holds it, if it does, since the backend is sure to know that spelling."""

    symbols: list[str]
    options: list[Instrument]


def prices_needed(snapshot: Snapshot, request: WhatIfRequest) -> PricesNeeded:
    """All that is traded, and the underlyings that the snapshot has no price for, if their options are repriced."""
    spellings = held_spellings(snapshot)
    traded: dict[Instrument, Instrument] = {}
    for order in request.trades:
        for instrument in instruments_of(order):
            symbol = spellings.setdefault(instrument.key.symbol, instrument.symbol)
            traded[instrument.key] = instrument._replace(symbol=symbol)
    priced = underlying_prices(snapshot)
    repriced = [row.symbol for row in snapshot.option_positions if request.scenario.changes_options_on(row.symbol)]
    underlyings = dict.fromkeys(spellings[key] for key in map(symbol_key, repriced) if key not in priced)
    stocks = [instrument.symbol for instrument in traded.values() if not instrument.is_option]
    return PricesNeeded(
        symbols=list(dict.fromkeys([*stocks, *list(underlyings)[:MAX_UNDERLYING_QUOTES]])),
        options=[instrument for instrument in traded.values() if instrument.is_option],
    )


def held_spellings(snapshot: Snapshot) -> dict[str, str]:
    """By key: the spelling of the shares if any are held, or else of the first option."""
    return {symbol_key(position.symbol): position.symbol for position in reversed(snapshot.positions)}


def underlying_prices(snapshot: Snapshot) -> dict[str, Decimal]:
    """By key: the price that an option states, or else that of the shares."""
    named = [(stock.symbol, stock.current_price) for stock in snapshot.stock_positions]
    named += [(option.symbol, option.underlying_price) for option in snapshot.option_positions]
    return {symbol_key(symbol): price for symbol, price in named if price is not None and price > 0}


def stock_price(quote: Quote) -> Price:
    """A stock is valued at its last trade, unless the bid and the ask have since left that behind."""
    mark = quote.last
    if quote.bid and quote.ask and not (mark and quote.bid <= mark <= quote.ask):
        mark = (quote.bid + quote.ask) / 2
    return Price(bid=quote.bid, ask=quote.ask, mark=mark, delayed=quote.delayed is True)


def contracts_like(option: Instrument, chain: Chain) -> list[Contract]:
    """Those of the option's type and expiration."""
    assert option.expiration
    expiration = chain.expirations.get(option.expiration)
    if expiration is None:
        return []
    return expiration.calls if option.option_type == "call" else expiration.puts


def option_price(contract: Contract, chain: Chain) -> Price:
    """An option is valued midway between its bid and its ask, since its last trade may be days old."""
    mark = contract.last
    if contract.ask:
        mark = ((contract.bid or 0) + contract.ask) / 2
    return Price(
        bid=contract.bid,
        ask=contract.ask,
        mark=mark,
        delta=contract.delta,
        gamma=contract.gamma,
        theta=contract.theta,
        vega=contract.vega,
        iv=contract.iv,
        underlying_price=chain.underlying_price,
        delayed=chain.delayed,
    )
