"""Applies a recording's lines to fresh paper accounts, on a clock that stands at the recorded time."""

import enum
import sqlite3
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from datetime import date
from decimal import Decimal
from typing import NamedTuple

from foliocast.recordings.lines import InvalidLine, Line, Opening, ticket_from_event
from paper_backend import accounts, recorded_trades
from paper_backend.database import transaction
from paper_backend.errors import RequestRefused
from paper_backend.ledger import Ledger
from paper_backend.matcher import Matcher
from paper_backend.order_book import OrderBook
from paper_backend.simulated import SimulatedPrices
from schemas.events import Event
from schemas.instruments import Instrument
from schemas.market import Price
from schemas.rules.holdings import Holding, Ticket, merged, worth
from schemas.times import Clock

MAX_ACCOUNTS = 1000


class _RecordedPrice(NamedTuple):
    price: Decimal
    day_began: float
    """When the day on which it was recorded began."""
    previous_close: Decimal | None
    """The last price that was recorded before that day."""


class RecordedPrices(SimulatedPrices):
    """One account's last recorded prices, on the simulated market's calendar. There are no greeks."""

    name = "recorded"

    def __init__(self, clock: Clock) -> None:
        super().__init__(clock)
        self._latest: dict[Instrument, _RecordedPrice] = {}

    @property
    def timeline(self) -> None:
        return None

    def for_market(self, market: int) -> "RecordedPrices":
        return self

    def open(self, instrument: Instrument, price: Decimal) -> None:
        """The price of a position that the account opens with, from which its first `day_pl` counts."""
        self._latest[instrument.key] = _RecordedPrice(price, self.day_began(self._clock()), previous_close=price)

    def record(self, instrument: Instrument, price: Decimal) -> None:
        today = self.day_began(self._clock())
        self._latest[instrument.key] = _RecordedPrice(price, today, self._previous_close(instrument))

    async def prices(self, instruments: Collection[Instrument]) -> dict[Instrument, Price]:
        return {
            instrument: Price(
                bid=None,
                ask=None,
                mark=self._latest[instrument.key].price,
                previous_close=self._previous_close(instrument),
            )
            for instrument in instruments
            if instrument.key in self._latest
        }

    async def close(self, symbol: str, day: date) -> Decimal | None:
        return None  # a recording holds its settlements as trades

    def _previous_close(self, instrument: Instrument) -> Decimal | None:
        latest = self._latest.get(instrument.key)
        if latest is None:
            return None
        if latest.day_began == self.day_began(self._clock()):
            return latest.previous_close
        return latest.price


@dataclass
class PlayedAccount:
    """The paper account that stands for one account of a recording."""

    ledger: Ledger
    token: str
    prices: RecordedPrices
    applied_event_ids: set[str] = field(default_factory=set)


class ApplyResult(enum.Enum):
    """What `Player.apply` did with a line."""

    APPLIED = enum.auto()
    DUPLICATE = enum.auto()
    """The account has had an event with that id already, so nothing was done."""


class Player:
    """Applies lines to an empty paper database, and opens each account at its first line."""

    def __init__(self, db: sqlite3.Connection) -> None:
        self.db = db
        self.accounts: dict[str, PlayedAccount] = {}
        self._now = 0.0
        self._matcher = Matcher(db, RecordedPrices(self.clock), self.clock, changed=lambda: None)

    def clock(self) -> float:
        """The latest time of any line so far."""
        return self._now

    def apply(self, line: Line) -> ApplyResult:
        """Raises `InvalidLine`, and then the line's trade has changed no account."""
        event = line.event
        account = self.accounts.get(event.subject)
        if account is not None and event.id in account.applied_event_ids:
            return ApplyResult.DUPLICATE
        if account is not None and line.opening is not None:
            raise InvalidLine("account.opened must be the account's first line.")
        self._now = max(self._now, event.time.timestamp())
        self._matcher.catch_up()
        try:
            if account is None:
                account = self._open(event.subject, line.opening or Opening(balance=accounts.OPENING_BALANCE))
            _apply_event(account, event)
        except RequestRefused as refusal:
            raise InvalidLine(str(refusal)) from None
        except ArithmeticError:
            raise InvalidLine("Its amounts are too large to be kept to the cent.") from None
        account.applied_event_ids.add(event.id)
        return ApplyResult.APPLIED

    def _open(self, account_id: str, opening: Opening) -> PlayedAccount:
        if len(self.accounts) >= MAX_ACCOUNTS:
            raise InvalidLine(f"A recording may have at most {MAX_ACCOUNTS:,} accounts.")
        prices = RecordedPrices(self.clock)
        lots = []
        marks = {}
        for position in (*opening.stock_positions, *opening.option_positions):
            instrument = Instrument.of(position)
            lots.append(
                Holding(instrument, position.quantity, worth(instrument, position.quantity, position.avg_price))
            )
            marks[instrument.key] = position.avg_price if position.current_price is None else position.current_price
        holdings = merged(lots)
        equity = opening.balance
        for key, holding in holdings.items():
            prices.open(key, marks[key])
            equity += worth(key, holding.quantity, marks[key])
        start = accounts.InitialState(
            balance=opening.balance,
            starting_balance=equity if opening.starting_balance is None else opening.starting_balance,
            equity=equity,
            holdings=list(holdings.values()),
        )
        token = accounts.new_token()
        accounts.open_account(self.db, token, prices.kind, self._now, account_id, start)
        self.accounts[account_id] = PlayedAccount(Ledger(self.db, account_id), token, prices)
        return self.accounts[account_id]


def _apply_event(account: PlayedAccount, event: Event) -> None:
    """An event that is not a trade's changes nothing."""
    if event.type == "trade.planned":
        _apply_plan(account.ledger, event)
    elif event.type == "trade.executed":
        _apply_execution(account, event)
    elif event.type in ("trade.cancelled", "trade.expired"):
        _apply_end_of_plan(account.ledger, event)


def _apply_plan(ledger: Ledger, event: Event) -> None:
    ticket = ticket_from_event(event)
    # The trade is known already if its plan is told twice, or after its execution.
    if OrderBook(ledger).find(ticket.trade_id) is None:
        expires_at = event.data.expires_at.timestamp() if event.data.expires_at else None
        recorded_trades.plan(ledger, ticket, event.time.timestamp(), expires_at)


def _apply_execution(account: PlayedAccount, event: Event) -> None:
    ticket = ticket_from_event(event)
    known = OrderBook(account.ledger).find(ticket.trade_id)
    if known is None or known.status in ("planned", "expired"):
        recorded_trades.fill(account.ledger, ticket, event.time.timestamp())
        account.prices.record(ticket.instrument, ticket.price)
    elif known.status == "cancelled" or _by_key(known.terms.legs[0].ticket()) != _by_key(ticket):
        raise InvalidLine(f"The trade {ticket.trade_id} was already {known.status}. Give each trade its own trade_id.")


def _by_key(ticket: Ticket) -> Ticket:
    return replace(ticket, instrument=ticket.instrument.key)


def _apply_end_of_plan(ledger: Ledger, event: Event) -> None:
    trade_id = event.data.trade_id
    if trade_id is None:
        raise InvalidLine("`data.trade_id` is missing.")
    book = OrderBook(ledger)
    known = book.find(trade_id)
    # The plan may be older than the recording, or may have lapsed by the clock.
    if known is None or known.status in ("cancelled", "expired"):
        return
    if known.status == "executed":
        raise InvalidLine(f"The trade {trade_id} was already executed.")
    with transaction(ledger.db):
        if event.type == "trade.cancelled":
            book.cancel(trade_id, event.time.timestamp())
        else:
            book.expire(known, event.time.timestamp())
