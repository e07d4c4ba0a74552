"""What the brokers' adapters have in common."""

import asyncio
import contextlib
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal

from msgspec.structs import replace

from backends import calendar
from backends.protocol import PriceFeed
from backends.rows import Row
from schemas.errors import Failure
from schemas.instruments import Instrument, OptionType
from schemas.market import Chain, ChainRequest, Contract, Expiration, Price, Pulse, Quote
from schemas.rules.assembly import total
from schemas.rules.pulse import INDEX_FUNDS, derive_pulse
from schemas.snapshot import Notice, OptionPosition, Position, StockPosition
from schemas.times import Clock, NewYorkTime, UtcTime

GREEKS = ("delta", "gamma", "theta", "vega")
GREEKS_TIMEOUT = 2.0


class DerivedPulse:
    """The part of `Backend` that follows from a broker's market data."""

    forwards_token = False

    def __init__(self, market: PriceFeed, clock: Clock) -> None:
        self._market, self._clock = market, clock
        self._last_pulse: Pulse | None = None

    async def quotes(self, symbols: Sequence[str]) -> dict[str, Quote]:
        return await self._market.quotes(symbols)

    async def chain(self, request: ChainRequest) -> Chain:
        return await self._market.chain(request)

    async def pulse(self) -> Pulse:
        quotes, now = await self.quotes(INDEX_FUNDS), self._clock()
        self._last_pulse = derive_pulse(quotes, calendar.session(now), UtcTime.at(now), self._last_pulse)
        return self._last_pulse


@dataclass
class Positions:
    """A broker's one list of positions, sorted into the snapshot's two."""

    stocks: list[StockPosition] = field(default_factory=list)
    options: list[OptionPosition] = field(default_factory=list)
    option_symbols: list[str] = field(default_factory=list)
    """The broker's own symbol of each of `options`."""
    unsummable: set[str] = field(default_factory=set)
    """Underlyings with an option whose exposure cannot be told."""

    def add_option(
        self, row: Row, position: StockPosition, option: Instrument | None, *, underlying: str, standard: bool
    ) -> None:
        """`position` has the figures, under the broker's symbol."""
        if option is None or option.option_type is None or option.strike is None or option.expiration is None:
            row.odd(f"its option symbol cannot be read, so it is among the stocks and {underlying}'s greeks are null")
            self.unsummable.add(underlying)
            self.stocks.append(position)
            return
        if not standard:
            row.odd(f"it does not deliver 100 shares, so {underlying}'s greeks are null")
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
            )
        )

    async def add_greeks(self, fetch: Callable[[Sequence[str]], Awaitable[Mapping[str, Price]]]) -> None:
        """The one request that may fail alone. The greeks then stay null, and the snapshot warns of it."""
        prices: Mapping[str, Price] = {}
        with contextlib.suppress(Failure, TimeoutError):
            async with asyncio.timeout(GREEKS_TIMEOUT):
                prices = await fetch(self.option_symbols)
        self.options = [
            replace(option, **{name: getattr(prices[symbol], name) for name in GREEKS}) if symbol in prices else option
            for symbol, option in zip(self.option_symbols, self.options, strict=True)
        ]

    def mismatch(self, balance: Decimal, their_equity: Decimal | None, *, drift: Decimal = Decimal(0)) -> list[Notice]:
        """`drift` is the share by which prices may have moved between the two requests that are compared."""
        positions: list[Position] = [*self.stocks, *self.options]
        equity = total([balance, *(position.market_value for position in positions)])
        if equity is None or their_equity is None:
            return []
        gross = sum(abs(position.market_value) for position in positions if position.market_value)
        if abs(equity - their_equity) <= max(Decimal("0.01") * (1 + len(positions)), drift * gross):
            return []
        return [Notice("mismatch", f"Cash and positions add up to {equity:,f}, but the broker says {their_equity:,f}.")]


def chain_of(
    request: ChainRequest,
    contracts: Iterable[tuple[date, OptionType, Contract]],
    *,
    underlying_price: Decimal | None,
    as_of: NewYorkTime | None,
    listed: Iterable[date],
) -> Chain:
    """The asked-for or else the nearest expiration, cut to the strikes nearest the money."""
    rows = list(contracts)
    expiration = request.expiration or min((day for day, _, _ in rows), default=None)
    sides = [(option_type, contract) for day, option_type, contract in rows if day == expiration]
    if expiration is None or not sides:
        when = f" that expire on {expiration}. Leave `expiration` out to see the dates" if request.expiration else ""
        raise Failure("rejected", f"{request.symbol} has no options{when}.")
    strikes = sorted({contract.strike for _, contract in sides})
    centre = underlying_price or strikes[len(strikes) // 2]
    kept = set(sorted(strikes, key=lambda strike: abs(strike - centre))[: request.strike_count])
    calls, puts = (
        sorted((c for kind, c in sides if kind == wanted and c.strike in kept), key=lambda c: c.strike)
        for wanted in ("call", "put")
    )
    return Chain(
        symbol=request.symbol,
        underlying_price=underlying_price,
        as_of=as_of,
        expirations={expiration: Expiration(calls, puts)},
        available_expirations=None if request.expiration else sorted({*listed, *(day for day, _, _ in rows)}),
    )


def batches(symbols: Sequence[str], size: int) -> list[Sequence[str]]:
    return [symbols[start : start + size] for start in range(0, len(symbols), size)]
