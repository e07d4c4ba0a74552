"""The simulated market as a source of prices, quotes, chains and hours."""

import math
from collections.abc import Collection, Sequence
from decimal import Decimal

from paper_backend.prices import Timeline
from paper_backend.repository.accounts import LATEST_MARKET, PriceKind
from paper_backend.repository.copies import Anchors
from paper_backend.simulated import search
from paper_backend.simulated.anchored_market import AnchoredMarket
from paper_backend.simulated.factor_market import FactorMarket
from paper_backend.simulated.hours import SimulatedHours
from paper_backend.simulated.listing import listed_expirations, strikes_around
from paper_backend.simulated.model import MarketModel
from paper_backend.simulated.pricing import option_of, volatility_and_greeks
from paper_backend.simulated.quoting import Quoter
from paper_backend.simulated.wave_market import WaveMarket
from schemas.errors import Failure
from schemas.instruments import Instrument
from schemas.market import Chain, ChainRequest, Contract, Expiration, Price, Quote
from schemas.rules.matching import Trigger
from schemas.rules.option_model import greek
from schemas.times import Clock, NewYorkTime

_MODELS: dict[int, MarketModel] = {1: WaveMarket(), 2: FactorMarket()}


class SimulatedPrices(SimulatedHours):
    """The `PriceSource` that computes its prices, so that every process agrees on them without a network."""

    name = "simulated"
    kind: PriceKind = "simulated"

    def __init__(self, clock: Clock, market: int = LATEST_MARKET, anchors: Anchors | None = None) -> None:
        if market not in _MODELS:
            raise ValueError(f"There is no simulated market {market}. This version has 1 to {LATEST_MARKET}.")
        self._clock = clock
        self._model = _MODELS[market]
        if anchors:
            assert isinstance(self._model, FactorMarket), "Accounts have had anchors only since market 2."
            self._model = AnchoredMarket(self._model, anchors)
        self._quoter = Quoter(self._model)
        self._by_market = {market: self}
        """Shared with the sources of the other markets, so that each is made once and keeps its caches."""

    @property
    def timeline(self) -> Timeline | None:
        return self

    def for_market(self, market: int) -> "SimulatedPrices":
        """The source for an account that keeps that version of the market."""
        if market not in self._by_market:
            other = SimulatedPrices(self._clock, market)
            other._by_market = self._by_market
            self._by_market[market] = other
        return self._by_market[market]

    def anchored(self, market: int, anchors: Anchors) -> "SimulatedPrices":
        """A new source, for one account."""
        return SimulatedPrices(self._clock, market, anchors)

    def price_at(self, instrument: Instrument, at: float) -> Price:
        return self._quoter.price_at(instrument, math.floor(at))

    def mark_at(self, instrument: Instrument, at: float) -> Decimal:
        return self._quoter.mark_at(instrument, math.floor(at))

    def first_reach(self, trigger: Trigger, start: int, end: int) -> int | None:
        return search.first_reach(self._model, trigger, start, end)

    async def prices(self, instruments: Collection[Instrument]) -> dict[Instrument, Price]:
        return self._quoter.present_prices(instruments, math.floor(self._clock()))

    async def quotes(self, symbols: Sequence[str]) -> dict[str, Quote]:
        second = math.floor(self._clock())
        return {symbol: self._quote(symbol, second) for symbol in symbols}

    async def chain(self, request: ChainRequest) -> Chain:
        """One day of each week is listed, but any day that has not passed has a chain and can be traded."""
        second = math.floor(self._clock())
        symbol = request.symbol
        listed = listed_expirations(second)
        expiration = request.expiration or listed[0]
        if self.expires_at(expiration) <= second:
            raise Failure("rejected", f"The options of {expiration} have expired. The nearest expire on {listed[0]}.")
        price = self._quoter.mark_at(Instrument(symbol), second)
        strikes = strikes_around(price, request.strike_count)
        calls = [self._contract(Instrument(symbol, "call", strike, expiration), second) for strike in strikes]
        puts = [self._contract(Instrument(symbol, "put", strike, expiration), second) for strike in strikes]
        return Chain(
            symbol=symbol,
            underlying_price=price,
            as_of=NewYorkTime.at(second),
            expirations={expiration: Expiration(calls=calls, puts=puts)},
            available_expirations=None if request.expiration else listed,
        )

    def _quote(self, symbol: str, second: int) -> Quote:
        price = self.price_at(Instrument(symbol), second)
        assert price.mark and price.previous_close
        change = price.mark - price.previous_close
        return Quote(
            symbol=symbol,
            last=price.mark,
            bid=price.bid,
            ask=price.ask,
            volume=int((second - self.day_began(second)) * self._model.shares_per_second(symbol)),
            change=change,
            change_pct=round(100 * change / price.previous_close, 2),
            as_of=NewYorkTime.at(second),
            source=self.name,
        )

    def _contract(self, option: Instrument, second: int) -> Contract:
        assert option.strike
        price = self.price_at(option, second)
        _, greeks = volatility_and_greeks(self._model, option_of(self._model, option), second)
        # Gamma is highest at the money, and in a real chain so is open interest.
        open_interest = int(200_000 * (price.gamma or 0))
        return Contract(
            strike=option.strike,
            bid=price.bid,
            ask=price.ask,
            last=price.mark,
            volume=open_interest // 4,
            open_interest=open_interest,
            iv=price.iv,
            delta=price.delta,
            gamma=price.gamma,
            theta=price.theta,
            vega=price.vega,
            rho=greek(greeks.rho),
        )
