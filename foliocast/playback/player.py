"""Applies a recording's lines to fresh paper accounts, whose clocks stand at the recorded times."""

import contextlib
import enum
import sqlite3
from collections.abc import Iterator

from foliocast.playback import journal, queries, trades
from foliocast.playback.account import PlayedAccount
from foliocast.recordings.contents import Opening
from foliocast.recordings.fields import InvalidLine
from foliocast.recordings.lines import Line, ticket_from_event
from paper_backend import accounts
from paper_backend.database import savepoint
from paper_backend.errors import RequestRefused
from paper_backend.trade_batch import TradeBatch
from schemas.errors import Failure

MAX_ACCOUNTS = 10_000
TRADES_PER_SAVE = 500
FLAT = Opening(balance=accounts.OPENING_BALANCE)


class ApplyResult(enum.Enum):
    """What `Player.apply` did with a line."""

    APPLIED = enum.auto()
    DUPLICATE = enum.auto()
    """The account has had that event already, so nothing was done."""
    ID_TAKEN = enum.auto()
    """The account has had another event with that id, so nothing was done."""


class Player:
    """Applies lines to an empty paper database, and opens each account at its first line.

    Each account has a clock of its own. Format 1 had one for all, so until a recording has a line of format 2,
    plans lapse and accounts are shown at the latest time of any line.
    """

    def __init__(self, db: sqlite3.Connection, *, announces: bool = False) -> None:
        """With `announces`, each order and fill puts its event in the outbox, and each account keeps a journal."""
        self.db = db
        self.announces = announces
        self.accounts: dict[str, PlayedAccount] = {}
        self._shared_time: float | None = 0.0
        """The latest time of any line, while all accounts have one clock. After that, None."""
        self._batches: dict[str, TradeBatch] | None = None
        """By account. None outside `batching`."""
        self._batched = 0
        queries.prepare(db)
        if announces:
            journal.prepare(db)

    def apply(self, line: Line, *, reopens: bool = False) -> ApplyResult:
        """Raises `InvalidLine`, and then the line has changed nothing.

        With `reopens`, an opening line replaces that of an account which is still flat and has had no other line.
        """
        try:
            result = self._add_to_batch(line) or self._apply_alone(line, reopens=reopens)
        except (RequestRefused, Failure) as refusal:
            raise InvalidLine(str(refusal)) from None
        except ArithmeticError:
            raise InvalidLine("Its amounts are too large to be kept to the cent.") from None
        if result is ApplyResult.APPLIED and self._shared_time is not None:
            self._shared_time = max(self._shared_time, line.event.time.timestamp())
            if line.is_of_format_2:
                self.use_own_clocks()
        return result

    @contextlib.contextmanager
    def batching(self) -> Iterator[None]:
        """Inside the block lines are applied faster, but nothing else may use the database, which lags behind them."""
        self._batches = {}
        try:
            with savepoint(self.db):
                yield
                self._save_batches()
        finally:
            self._batches = None

    def finish(self) -> list[str]:
        """After the last line: settle the options that were waiting for a closing price which did not come.

        Returns the accounts that this has changed.
        """
        changed = []
        with savepoint(self.db):
            for account_id, account in self.accounts.items():
                changes_before = self.db.total_changes
                account.advance(account.market.now)
                if self.db.total_changes != changes_before:
                    changed.append(account_id)
        return changed

    def use_own_clocks(self) -> None:
        """Give each account its own clock now, without waiting for a line of format 2."""
        self._shared_time = None

    @contextlib.contextmanager
    def showing(self, account_id: str) -> Iterator[None]:
        """Inside the block the account's clock stands where a snapshot of it must show it."""
        market = self.accounts[account_id].market
        with market.tentatively(keep=False):
            market.advance(self._shared_time or 0)
            yield

    def _apply_alone(self, line: Line, *, reopens: bool) -> ApplyResult:
        event = line.event
        at = event.time.timestamp()
        account = self.accounts.get(event.subject)
        if account is not None and self._batches and event.subject in self._batches:
            account.save_batch(self._batches.pop(event.subject))
        with savepoint(self.db):
            repeat = self._note_event(line)
            if repeat is not None:
                return repeat
            if account is None:
                account = self._open(line)
            elif isinstance(line.content, Opening) and not reopens:
                raise InvalidLine("account.opened must be the account's first line.")
            with account.market.tentatively():
                if isinstance(line.content, Opening) and reopens:
                    account.reopen(line.content, at)
                if self._shared_time and self._shared_time > at and not line.is_of_format_2:
                    account.expire_orders(self._shared_time)
                account.apply(line)
        self.accounts[event.subject] = account
        return ApplyResult.APPLIED

    def _add_to_batch(self, line: Line) -> ApplyResult | None:
        """None if the line must be applied alone."""
        event = line.event
        account = self.accounts.get(event.subject)
        if self._batches is None or account is None or not account.may_batch(line):
            return None
        batch = self._batches.get(event.subject) or account.new_batch()
        if batch is None:
            return None
        self._batches[event.subject] = batch
        is_plan = event.type == "trade.planned"
        at = event.time.timestamp()
        trade = batch.check(ticket_from_event(event), at, sells_short=line.sells_short, is_plan=is_plan)
        if trade is None:
            return None
        repeat = self._note_event(line)
        if repeat is not None:
            return repeat
        account.market.advance(at)
        if is_plan:
            batch.add_plan(trade, trades.expires_at(event))
            return ApplyResult.APPLIED
        batch.add_fill(trade)
        account.market.note_trade(trade.ticket.instrument, trade.ticket.price)
        self._batched += 1
        if self._batched % TRADES_PER_SAVE == 0:
            self._save_batches()
        return ApplyResult.APPLIED

    def _save_batches(self) -> None:
        while self._batches:
            account_id, batch = self._batches.popitem()
            self.accounts[account_id].save_batch(batch)

    def _note_event(self, line: Line) -> ApplyResult | None:
        """None if its id is new to its account."""
        content = line.content_hash
        earlier = queries.note_event(self.db, line.event.subject, line.event.id, content)
        if earlier is None:
            return None
        return ApplyResult.DUPLICATE if earlier == content else ApplyResult.ID_TAKEN

    def _open(self, line: Line) -> PlayedAccount:
        if len(self.accounts) >= MAX_ACCOUNTS:
            raise InvalidLine(f"There may be at most {MAX_ACCOUNTS:,} accounts.")
        opening = line.content if isinstance(line.content, Opening) else FLAT
        return PlayedAccount(
            self.db, line.event.subject, opening, line.event.time.timestamp(), announces=self.announces
        )
