"""What the five calls report of an account: its ledger, valued at the source's prices."""

from collections import defaultdict
from decimal import Decimal

from paper_backend.database import read_transaction
from paper_backend.ledger import Ledger
from paper_backend.prices import PriceSource
from paper_backend.repository.trades import TradeRow
from schemas.instruments import Instrument
from schemas.market import Price
from schemas.rules.assembly import total
from schemas.rules.holdings import Holding, Ticket, cents, worth
from schemas.snapshot import Account, OptionPosition, PendingTrade, StockPosition, Trade
from schemas.times import NewYorkTime, UtcTime

_NO_PRICE = Price(bid=None, ask=None, mark=None)


class PaperAccount(Account, frozen=True, kw_only=True):
    """The answer of the account route, with the optional fields of the platform API."""

    day_pl: Decimal | None
    price_source: str
    backend_id: str
    rate_limit: int = 0
    """0 tells a worker that this backend has no limit on requests."""


class Statement:
    """An account at one moment. Whatever needs a price is None until `fetch_prices` has succeeded."""

    def __init__(self, ledger: Ledger, source: PriceSource, now: float) -> None:
        self._source = source
        self._now = now
        self._prices: dict[Instrument, Price] = {}
        day_began = source.day_began(now)
        with read_transaction(ledger.db):
            self._account = ledger.account()
            self._buying_power = ledger.buying_power(now)
            self._holdings = ledger.holdings()
            self._opened_today = self._account.opened_at >= UtcTime.at(day_began)
            # Today's trades lead back to the previous close, which an account that opened today does not have.
            self._trades_to_undo: list[Ticket] = []
            if not self._opened_today:
                self._trades_to_undo = [trade.ticket for trade in ledger.executed(since=day_began)]

    async def fetch_prices(self) -> None:
        """Raises `Failure` if the source cannot be asked.

        Each of the five calls asks for every price that any of them needs, so that the source sees one batch.
        """
        held = {holding.instrument for holding in self._holdings}
        traded = {ticket.instrument for ticket in self._trades_to_undo}
        self._prices = await self._source.prices(held | traded)

    def account(self, backend_id: str) -> PaperAccount:
        return PaperAccount(
            account_id=self._account.account_id,
            balance=self._account.balance,
            starting_balance=self._account.starting_balance,
            buying_power=self._buying_power,
            as_of=NewYorkTime.at(int(self._now)),
            day_pl=self._day_pl(),
            price_source=self._source.name,
            backend_id=backend_id,
        )

    def stocks(self) -> list[StockPosition]:
        return [self._stock(holding) for holding in self._holdings if not holding.instrument.is_option]

    def options(self) -> list[OptionPosition]:
        return [self._option(holding) for holding in self._holdings if holding.instrument.is_option]

    def _price(self, instrument: Instrument) -> Price:
        return self._prices.get(instrument, _NO_PRICE)

    def _value(self, holding: Holding) -> Decimal | None:
        mark = self._price(holding.instrument).mark
        return None if mark is None else worth(holding.instrument, holding.quantity, mark)

    def _stock(self, holding: Holding) -> StockPosition:
        value = self._value(holding)
        gain = None if value is None else value - holding.cost
        return StockPosition(
            symbol=holding.instrument.symbol,
            quantity=holding.quantity,
            avg_price=holding.avg_price,
            current_price=self._price(holding.instrument).mark,
            market_value=value,
            unrealized_pl=gain,
            unrealized_pl_pct=None if gain is None or not holding.cost else cents(100 * gain / abs(holding.cost)),
        )

    def _option(self, holding: Holding) -> OptionPosition:
        symbol, option_type, strike, expiration = holding.instrument
        assert option_type and strike and expiration
        price = self._price(holding.instrument)
        value = self._value(holding)
        return OptionPosition(
            symbol=symbol,
            option_type=option_type,
            strike=strike,
            expiration=expiration,
            quantity=holding.quantity,
            avg_price=holding.avg_price,
            current_price=price.mark,
            market_value=value,
            unrealized_pl=None if value is None else value - holding.cost,
            delta=price.delta,
            gamma=price.gamma,
            theta=price.theta,
            vega=price.vega,
        )

    def _day_pl(self) -> Decimal | None:
        """Equity now, less the equity that the day began with."""
        values = [self._value(holding) for holding in self._holdings]
        equity = total([self._account.balance, *values])
        before = self._account.opening_equity if self._opened_today else self._equity_at_previous_close()
        if equity is None or before is None:
            return None
        return equity - before

    def _equity_at_previous_close(self) -> Decimal | None:
        """Undo today's trades, and value what is left at the previous close."""
        balance = self._account.balance
        quantities = defaultdict(Decimal, {holding.instrument: holding.quantity for holding in self._holdings})
        for ticket in self._trades_to_undo:
            balance -= ticket.cash_flow
            quantities[ticket.instrument] -= ticket.change
        values: list[Decimal | None] = []
        for instrument, quantity in quantities.items():
            if quantity:
                close = self._price(instrument).previous_close
                values.append(None if close is None else worth(instrument, quantity, close))
        return total([balance, *values])


def pending_trades(ledger: Ledger, now: float) -> list[PendingTrade]:
    return [_pending_trade(row) for row in ledger.pending(now)]


def history(ledger: Ledger, limit: int) -> list[Trade]:
    """The latest executed trades, newest first."""
    return [_executed_trade(row) for row in ledger.executed(limit=limit)]


def _pending_trade(row: TradeRow) -> PendingTrade:
    ticket = row.ticket
    return PendingTrade(
        trade_id=ticket.trade_id,
        side=ticket.side,
        quantity=ticket.quantity,
        price=ticket.price,
        expires_at=row.expires_at,
        status="pending",
        **ticket.instrument.fields(),
    )


def _executed_trade(row: TradeRow) -> Trade:
    assert row.executed_at is not None
    ticket = row.ticket
    return Trade(
        trade_id=ticket.trade_id,
        side=ticket.side,
        quantity=ticket.quantity,
        price=ticket.price,
        executed_at=NewYorkTime.at(row.executed_at.timestamp()),
        **ticket.instrument.fields(),
    )
