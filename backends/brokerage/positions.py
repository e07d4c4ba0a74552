"""Collecting a broker's positions for a snapshot."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from decimal import Decimal

from msgspec.structs import replace

from backends.brokerage.rows import Row
from schemas.errors import Failure
from schemas.instruments import Instrument
from schemas.market import Price
from schemas.rules.assembly import total
from schemas.rules.holdings import CENT
from schemas.snapshot import Notice, OptionPosition, Position, StockPosition

GREEKS = ("delta", "gamma", "theta", "vega")
_FROM_MARKET_DATA = (*GREEKS, "iv", "underlying_price")
"""The fields of an option position that are copied from its `Price`."""
GREEKS_TIMEOUT = 2.0


@dataclass
class Positions:
    """A broker's one list of positions, sorted into the snapshot's two."""

    stocks: list[StockPosition] = field(default_factory=list)
    options: list[OptionPosition] = field(default_factory=list)
    option_symbols: list[str] = field(default_factory=list)
    """The broker's own symbol of each of `options`."""
    unsummable: set[str] = field(default_factory=set)
    """Underlyings with an option whose exposure cannot be told."""
    no_greeks_cause: str = ""
    """Why the request for greeks failed, in a sentence, if it did."""
    has_delayed_greeks: bool = False

    def add_option(
        self, row: Row, position: StockPosition, option: Instrument | None, *, underlying: str, standard: bool
    ) -> None:
        """Add an option position, or a stock position if it is not known which `option` it is.

        `position` has the figures, under the broker's symbol. `standard` says that a contract delivers 100 shares.
        """
        if option is None or option.option_type is None or option.strike is None or option.expiration is None:
            row.warn(f"its option symbol cannot be read, so it is among the stocks and {underlying}'s greeks are null")
            self.unsummable.add(underlying)
            self.stocks.append(position)
            return
        if not standard:
            row.warn(f"it does not deliver 100 shares, so {underlying}'s greeks are null")
            self.unsummable.add(underlying)
        self.option_symbols.append(position.symbol)
        self.options.append(
            OptionPosition(
                symbol=underlying,
                option_type=option.option_type,
                strike=option.strike,
                expiration=option.expiration,
                quantity=position.quantity,
                avg_price=position.avg_price,
                current_price=position.current_price,
                market_value=position.market_value,
                unrealized_pl=position.unrealized_pl,
                day_pl=position.day_pl,
            )
        )

    async def add_greeks(self, fetch: Callable[[Sequence[str]], Awaitable[Mapping[str, Price]]]) -> None:
        """Fill in the options' greeks, volatility and underlying price, which brokers give only with market data.

        This is the only request that may fail without failing the snapshot. The greeks then stay null, and the snapshot
        warns of it.
        """
        prices: Mapping[str, Price] = {}
        try:
            async with asyncio.timeout(GREEKS_TIMEOUT):
                prices = await fetch(self.option_symbols)
        except Failure as failure:
            self.no_greeks_cause = str(failure)
        except TimeoutError:
            self.no_greeks_cause = f"No market data came within {GREEKS_TIMEOUT:g} s."
        self.has_delayed_greeks = any(price.delayed for price in prices.values())
        for index, symbol in enumerate(self.option_symbols):
            if symbol in prices:
                figures = {name: getattr(prices[symbol], name) for name in _FROM_MARKET_DATA}
                self.options[index] = replace(self.options[index], **figures)

    def delay_warnings(self) -> list[Notice]:
        if not self.has_delayed_greeks:
            return []
        return [Notice("delayed_prices", "The options' greeks, `iv` and `underlying_price` come from delayed quotes.")]

    def equity_warnings(
        self, balance: Decimal, broker_equity: Decimal | None, *, drift: Decimal = Decimal(0)
    ) -> list[Notice]:
        """A warning if cash and positions do not add up to the equity that the broker states.

        `drift` is the share by which prices may have moved between the two requests that are compared.
        """
        positions: list[Position] = [*self.stocks, *self.options]
        equity = total([balance, *(position.market_value for position in positions)])
        if equity is None or broker_equity is None:
            return []
        rounding = CENT * (1 + len(positions))  # the cash and each position may be rounded
        gross_value = sum(abs(position.market_value) for position in positions if position.market_value)
        if abs(equity - broker_equity) <= max(rounding, drift * gross_value):
            return []
        message = f"Cash and positions add up to {equity:,f}, but the broker says {broker_equity:,f}."
        return [Notice("mismatch", message)]
