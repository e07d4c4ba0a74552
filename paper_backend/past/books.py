"""An account's cash and holdings at one place in its past."""

import asyncio
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from decimal import Decimal
from typing import Self

from paper_backend.ledger import Ledger
from paper_backend.past.entries import Entry, NumberedFill, Place
from paper_backend.position_rows import option_row, stock_row
from paper_backend.prices import NO_PRICE
from paper_backend.repository.books import BooksRepository
from paper_backend.repository.cash_movements import MovementRow
from paper_backend.repository.fills import FillRow
from paper_backend.repository.positions import place_in_list
from schemas.activity import Valuation
from schemas.instruments import Instrument
from schemas.market import Price
from schemas.rules.assembly import total
from schemas.rules.holdings import Holding, merged, tidy, worth
from schemas.times import UtcTime

PriceLookup = Callable[[Instrument], Price | None]
"""The prices of one moment."""

POSITIONS_BETWEEN_PAUSES = 50


@dataclass
class PastBooks:
    """Begins as the account was opened, and takes the ledger's entries one by one. Its mappings are by key."""

    cash: Decimal
    holdings: dict[Instrument, Holding]
    place: Place = field(default_factory=Place)
    newest_trade_id: str | None = None
    last_fills: dict[Instrument, FillRow] = field(default_factory=dict)
    """Of what is held."""

    @classmethod
    def at_opening(cls, ledger: Ledger) -> Self:
        cash, holdings = BooksRepository(ledger.db).opening(ledger.account_id)
        return cls(cash, merged(holding for holding in holdings if holding.quantity))

    def copy(self) -> Self:
        return replace(self, holdings=dict(self.holdings), last_fills=dict(self.last_fills))

    def take(self, entry: Entry) -> None:
        self.place = self.place.after(entry)
        if isinstance(entry, NumberedFill):
            self._take_fill(entry.fill)
        elif isinstance(entry, MovementRow):
            self.cash += entry.amount
        else:
            for added in entry.added:
                held = self._holding(added.instrument)
                quantity = tidy(held.quantity + added.quantity)
                self._save(Holding.at_exact_cost(held.instrument, quantity, held.exact_cost + added.cost))

    async def valuation(self, at: UtcTime, price_of: PriceLookup) -> Valuation:
        """It pauses now and then, so that other requests are served while thousands of positions are priced."""
        stocks = []
        options = []
        values: list[Decimal | None] = [self.cash]
        for count, key in enumerate(sorted(self.holdings, key=place_in_list), start=1):
            holding = self.holdings[key]
            price = price_of(holding.instrument) or NO_PRICE
            value = None if price.mark is None else worth(key, holding.quantity, price.mark)
            values.append(value)
            if key.is_option:
                underlying = price_of(Instrument(holding.instrument.symbol)) or NO_PRICE
                options.append(option_row(holding, price, value, underlying.mark))
            else:
                stocks.append(stock_row(holding, price, value))
            if count % POSITIONS_BETWEEN_PAUSES == 0:
                await asyncio.sleep(0)
        return Valuation(
            at=at,
            equity=total(values),
            cash=self.cash,
            stock_positions=stocks,
            option_positions=options,
            newest_trade_id=self.newest_trade_id,
        )

    def _take_fill(self, fill: FillRow) -> None:
        ticket = fill.ticket
        cash_flow = ticket.cash_flow
        before = self._holding(ticket.instrument)
        after = before.after(ticket)
        if fill.realized_pl is not None:
            # Format 1 kept an average cost for each spelling of a symbol. What the fill realized says which it used.
            cost = before.cost - cash_flow + fill.realized_pl
            if cost != after.cost:
                after = Holding(after.instrument, after.quantity, cost)
        self.cash += cash_flow
        self.newest_trade_id = ticket.trade_id
        self.last_fills[ticket.instrument.key] = fill
        self._save(after)

    def _holding(self, instrument: Instrument) -> Holding:
        return self.holdings.get(instrument.key) or Holding(instrument)

    def _save(self, holding: Holding) -> None:
        key = holding.instrument.key
        if holding.quantity:
            self.holdings[key] = holding
        else:
            self.holdings.pop(key, None)
            self.last_fills.pop(key, None)
