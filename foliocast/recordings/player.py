"""Applies a recording's lines to fresh paper accounts, on a clock that stands at the recorded time."""

import sqlite3
from collections.abc import Collection
from dataclasses import dataclass, field
from datetime import date
from decimal import Decimal

from foliocast.recordings.lines import Impossible, Line, Opening
from paper_backend import accounts, books
from paper_backend.books import Refused
from paper_backend.ledger import Ledger, lapse_all
from paper_backend.simulated import SimulatedPrices
from schemas.events import Event
from schemas.instruments import Instrument
from schemas.market import Price
from schemas.rules.holdings import Holding, Ticket, worth
from schemas.times import Clock

MAX_ACCOUNTS = 1000


class RecordedPrices(SimulatedPrices):
    """One account's last recorded prices, on the simulated market's calendar. There are no greeks."""

    name = "recorded"

    def __init__(self, clock: Clock) -> None:
        super().__init__(clock)
        # Each instrument's last price, when that day began, and the last price before that day.
        self._marks: dict[Instrument, tuple[Decimal, float, Decimal | None]] = {}

    def note(self, instrument: Instrument, price: Decimal) -> None:
        self._marks[instrument] = price, self.day_began(self._clock()), self._previous_close(instrument)

    async def prices(self, instruments: Collection[Instrument]) -> dict[Instrument, Price]:
        return {
            held: Price(bid=None, ask=None, mark=self._marks[held][0], previous_close=self._previous_close(held))
            for held in instruments
        }

    async def close(self, symbol: str, day: date) -> Decimal | None:
        return None  # a recording holds its settlements as trades

    def _previous_close(self, instrument: Instrument) -> Decimal | None:
        last, day, earlier = self._marks.get(instrument, (None, 0, None))
        return earlier if day == self.day_began(self._clock()) else last


@dataclass
class PlayedAccount:
    ledger: Ledger
    token: str
    prices: RecordedPrices
    event_ids: set[str] = field(default_factory=set)


class Player:
    def __init__(self, db: sqlite3.Connection) -> None:
        self.db, self._now = db, 0.0
        self.accounts: dict[str, PlayedAccount] = {}

    def clock(self) -> float:
        return self._now

    def apply(self, line: Line) -> bool:
        """False for a line that was applied before. Raises `Impossible`, having changed no account."""
        event, account = line.event, self.accounts.get(line.event.subject)
        if account and event.id in account.event_ids:
            return False
        if account and line.opening:
            raise Impossible("account.opened must be the account's first line.")
        self._now = max(self._now, event.time.timestamp())
        lapse_all(self.db, self._now)
        try:
            account = account or self._open(event, line.opening or Opening(balance=accounts.OPENING_BALANCE))
            self._trade(account, event)
        except Refused as refusal:
            raise Impossible(str(refusal)) from None
        except ArithmeticError:
            raise Impossible("Its amounts are too large to be kept to the cent.") from None
        account.event_ids.add(event.id)
        return True

    def _open(self, event: Event, opening: Opening) -> PlayedAccount:
        if len(self.accounts) >= MAX_ACCOUNTS:
            raise Impossible(f"A recording may have at most {MAX_ACCOUNTS:,} accounts.")
        account = PlayedAccount(Ledger(self.db, event.subject), accounts.new_token(), RecordedPrices(self.clock))
        holdings, equity = [], opening.balance
        for position in (*opening.stock_positions, *opening.option_positions):
            held = Instrument.of(position)
            mark = position.avg_price if position.current_price is None else position.current_price
            holdings.append(Holding(held, position.quantity, worth(held, position.quantity, position.avg_price)))
            account.prices.note(held, mark)
            equity += worth(held, position.quantity, mark)
        starting = equity if opening.starting_balance is None else opening.starting_balance
        start = accounts.Start(opening.balance, starting, equity, holdings)
        accounts.open_account(self.db, account.token, account.prices.kind, self._now, event.subject, start)
        self.accounts[event.subject] = account
        return account

    def _trade(self, account: PlayedAccount, event: Event) -> None:
        data, ledger, at = event.data, account.ledger, event.time.timestamp()
        row = ledger.trade(data.trade_id) if data.trade_id else None
        status = row["status"] if row else None
        if event.type == "trade.planned" and status is None:
            ledger.plan(ticket_of(event), at, data.expires_at.timestamp() if data.expires_at else None)
        elif event.type == "trade.executed":
            ticket = ticket_of(event)
            if status in (None, "pending", "expired"):
                ledger.fill(ticket, at)
                account.prices.note(ticket.instrument, ticket.price)
            elif row and (status == "cancelled" or books.ticket_of(row) != ticket):
                raise Impossible(f"The trade {data.trade_id} was already {status}. Give each trade its own trade_id.")
        elif event.type in ("trade.cancelled", "trade.expired"):
            if status == "executed" or data.trade_id is None:
                cause = f"The trade {data.trade_id} was already executed." if row else "`data.trade_id` is missing."
                raise Impossible(cause)
            # The plan may be older than the recording, or may have lapsed by the clock.
            if status == "pending":
                (ledger.cancel if event.type == "trade.cancelled" else ledger.lapse)(data.trade_id, at)


def ticket_of(event: Event) -> Ticket:
    """The terms of a planned or an executed trade, which `lines.parse` has found complete."""
    data = event.data
    assert data.trade_id and data.symbol and data.side and data.quantity and data.price is not None
    instrument = Instrument(data.symbol, data.option_type, data.strike, data.expiration)
    return Ticket(data.trade_id, instrument, data.side, data.quantity, data.price)
