"""`AccountService`: everything that a caller can do with one account."""

import asyncio
import contextlib
import itertools
import logging
import math
import time
from collections.abc import AsyncGenerator, Callable
from decimal import Decimal
from typing import TYPE_CHECKING, Literal, Self

from backends.protocol import Backend
from database.access import Database
from portfolio import metrics
from portfolio.database_check import database_mismatch
from portfolio.deadline import Deadline
from portfolio.held_orders import HeldOrderCopies
from portfolio.market_data import MarketData
from portfolio.options import ServiceOptions
from portfolio.publisher import EventPublisher
from portfolio.reader import SnapshotReader
from portfolio.results import SnapshotRead, TradeResult, no_database, read_only_account
from portfolio.token_check import TokenCheck
from portfolio.trading import TradeSender, UngatedTrader
from portfolio.trading_access import Trader, TradingAccess
from runtime.backoff import Backoff
from runtime.clocks import Clocks
from runtime.imports import import_in_thread
from runtime.tasks import BackgroundTasks, together
from schemas.account_kind import AccountKind, FileShare
from schemas.errors import Failure, NatsUnavailable, printable
from schemas.groups import name_key
from schemas.market import Chain, ChainRequest, Pulse, Quote, Quotes
from schemas.orders import Order
from schemas.snapshot import Snapshot
from schemas.times import Clock, UtcTime
from snapshot_store import Store

if TYPE_CHECKING:
    from portfolio.history.service import AccountHistory
    from portfolio.orders.gate import OrderGate

log = logging.getLogger(__name__)

LAST_WRITES_SECONDS = 2.0
STORE_RULES_BACKOFF = Backoff(first=0.5, longest=60)
AN_AGENT = "an agent"


class SharedResources:
    """What all the `AccountService`s of one process share."""

    def __init__(
        self,
        store: Store,
        options: ServiceOptions,
        clock: Clock,
        monotonic: Clock = time.monotonic,
        *,
        database: Database | None = None,
    ) -> None:
        self.store = store
        self.database = database
        self.options = options
        self.clocks = Clocks(clock, monotonic)
        self.publisher = EventPublisher(store)
        self.trades = TradeSender(self.publisher, clock)
        self.market_data = MarketData(options, clock)
        self.held_orders = None if database is None else HeldOrderCopies(store, database, clock)
        self.late_writes = BackgroundTasks()
        """What the gate could not store in time, and goes on trying to."""

    def workers_lack_a_change(self, account_id: str) -> bool:
        """Whether this process has an event or a plan that NATS has not taken yet."""
        if self.publisher.has_unsent(account_id):
            return True
        return self.held_orders is not None and self.held_orders.is_behind(account_id)

    async def drain(self) -> None:
        """Before the process ends: finish the trades in flight, and give their events a last moment."""
        await self.trades.drain()
        await together(self.publisher.drain(), self.late_writes.wait(LAST_WRITES_SECONDS))
        self.late_writes.cancel()
        if self.held_orders:
            self.held_orders.stop()


class AccountService:
    """Reads and trades the account that one backend's credentials select. What goes wrong is raised as a `Failure`."""

    is_group: Literal[False] = False

    def __init__(
        self,
        backend: Backend,
        shared: SharedResources,
        *,
        name: str | None = None,
        is_a_file: bool = False,
        trading: TradingAccess | None = None,
        before_first_check: Callable[[], None] | None = None,
    ) -> None:
        """Without `trading` the account is read-only. `TokenCheck` explains `before_first_check`."""
        self.name = name
        """What the accounts file calls it."""
        self.files: FileShare = "all" if is_a_file else "none"
        self.options = shared.options
        self.token_check = TokenCheck(backend, shared.store, shared.options, shared.clocks, before_first_check)
        self._backend = backend
        self._shared = shared
        self._trading = None if shared.options.read_only else trading
        self._reader: SnapshotReader | None = None
        self._gate: OrderGate | None = None
        self._storing_rules: asyncio.Task[None] | None = None

    @property
    def read_only(self) -> bool:
        return self._trading is None

    @property
    def approves_in_client(self) -> bool:
        """Whether an MCP client's own prompt may approve an order."""
        return self._trading is not None and self._trading.approve_in_client

    @property
    def has_database(self) -> bool:
        return self._shared.database is not None

    @property
    def forwards_token(self) -> bool:
        """Whether a client's bearer token is the backend's own credential, rather than a secret of the operator's."""
        return self._backend.forwards_token

    @property
    def account_kind(self) -> AccountKind:
        return self.token_check.account_kind

    def new_deadline(self) -> Deadline:
        """For a call that begins now."""
        return Deadline.after(self.options.timeout, self._shared.clocks.monotonic)

    async def select(self, account: str, deadline: Deadline, argument: str = "account") -> Self:
        """Itself, if `account` is its name or its id. `argument` is what the caller gave that as."""
        if self.name is not None and name_key(account) == name_key(self.name):
            return self
        account_id = await self.token_check.account_id(deadline)
        if account == account_id:
            return self
        message = (
            f"`{argument}` is '{printable(account, 60)}', but this call reaches only {printable(account_id)}. "
            "Another account needs its own token or gateway, or in a group a call of its own."
        )
        raise Failure("invalid_request", message)

    async def read(self, deadline: Deadline) -> SnapshotRead:
        """A snapshot that is within its TTL, and shows every event stored before the call began."""
        try:
            account_id = await self.token_check.account_id(deadline)
            reader = self._reader_of(account_id)
            read = await reader.read(deadline, direct=self._shared.workers_lack_a_change(account_id))
        except Failure as failure:
            metrics.note_failed_read(failure)
            raise
        metrics.note_read(read)
        return read

    def aged(self, read: SnapshotRead) -> SnapshotRead:
        """With its present age, for an answer that had more to wait for after the read."""
        age = self._shared.clocks.wall() - read.snapshot.freshness.built_at.timestamp()
        return read._replace(age_ms=max(read.age_ms, math.ceil(age * 1000)))

    async def stored_snapshot(self, account_id: str) -> Snapshot | None:
        """What the bucket holds, however old. None if it holds nothing, or NATS is away."""
        with contextlib.suppress(NatsUnavailable):
            return (await self._shared.store.read(account_id)).value
        return None

    def is_own(self, snapshot: Snapshot) -> bool:
        """Whether a snapshot from `watch` is known to be from this account's backend, rather than another's."""
        return self._reader_of(snapshot.account.account_id).origins.trusts(snapshot)

    def watch(self, account_id: str) -> AsyncGenerator[Snapshot]:
        """The stored snapshot and each later one, until the process closes its connection. One may come twice."""
        return self._shared.store.watch(account_id)

    async def keep_warm(self, account_id: str) -> None:
        """Have the workers rebuild ahead of each expiry for a while, as they do after a read."""
        await self._shared.store.keep_warm(account_id)

    async def plan(self, order: Order, deadline: Deadline, *, by: str = AN_AGENT) -> TradeResult:
        """`by` says who asks, for the audit trail."""
        trader = await self._trader()
        account_id = await self.token_check.account_id(deadline)
        return await self._shared.trades.to_its_end(trader.plan(account_id, order, by, deadline))

    async def confirm(self, trade_id: str, deadline: Deadline, *, by: str = AN_AGENT) -> TradeResult:
        trader = await self._trader()
        account_id = await self.token_check.account_id(deadline)
        return await self._shared.trades.to_its_end(trader.confirm(account_id, trade_id, by, deadline))

    async def cancel(self, trade_id: str, deadline: Deadline, *, by: str = AN_AGENT) -> TradeResult:
        trader = await self._trader()
        account_id = await self.token_check.account_id(deadline)
        return await self._shared.trades.to_its_end(trader.cancel(account_id, trade_id, by, deadline))

    def store_rules(self) -> None:
        """In the background, however long the backend or the database takes. They then bind every other gateway."""
        if self._trading is not None and self._trading.has_rules_to_store and self._storing_rules is None:
            self._storing_rules = self._shared.late_writes.start(self._store_rules())

    def retire(self) -> None:
        """Its settings have been replaced. Calls that are under way still end as usual."""
        if self._storing_rules is not None:
            self._storing_rules.cancel()  # or it might yet store its rules over the new ones

    async def gate(self) -> "OrderGate":
        """Raises `unsupported` for a read-only account, and if there is no database."""
        if self._trading is None:
            raise read_only_account(self.files)
        self.require_database()
        if self._gate is None:
            await import_in_thread("portfolio.orders.gate")  # it loads SQLAlchemy
            from portfolio.orders.gate import OrderGate

            self._gate = self._gate or OrderGate(self, self._backend, self._trading, self._shared)
        return self._gate

    async def quotes(self, symbols: list[str], deadline: Deadline) -> Quote | Quotes:
        """One symbol gives its `Quote`, and several give `Quotes`."""
        return await self._shared.market_data.quotes(self._backend, symbols, deadline)

    async def chain(self, request: ChainRequest, deadline: Deadline) -> Chain:
        return await self._shared.market_data.chain(self._backend, request, deadline)

    async def pulse(self, deadline: Deadline) -> Pulse:
        return await self._shared.market_data.pulse(self._backend, deadline)

    async def prices_at(self, symbol: str, times: tuple[UtcTime, ...], deadline: Deadline) -> list[Decimal | None]:
        """A stock's past prices, each None if the account's source of prices does not have it."""
        return await self._shared.market_data.prices_at(self._backend, symbol, times, deadline)

    def history(self) -> "AccountHistory":
        """Raises `unsupported` if there is no database."""
        from portfolio.history.service import AccountHistory  # only now, since it loads SQLAlchemy

        return AccountHistory(self)

    async def database_problem(self) -> str | None:
        """Why the workers do not keep this process's database up to date. None if they seem to."""
        mismatch = await database_mismatch(self._shared.store, self.require_database(), self._shared.clocks.wall)
        return None if mismatch is None else mismatch.value

    def require_database(self) -> Database:
        if self._shared.database is None:
            raise no_database()
        return self._shared.database

    async def _store_rules(self) -> None:
        gate = await self.gate()
        for failures in itertools.count(1):
            try:
                await gate.store_rules(self.new_deadline())
                return
            except Failure as failure:
                log.warning("The account's rules are not stored yet, so they bind only this gateway. %s", failure)
            await asyncio.sleep(STORE_RULES_BACKOFF.pause(failures))

    async def _trader(self) -> Trader:
        if self._trading is None:
            raise read_only_account(self.files)
        if self._shared.database is None and self._trading.platform is not None:
            return UngatedTrader(self._trading.platform, self._shared.trades)
        return await self.gate()

    def _reader_of(self, account_id: str) -> SnapshotReader:
        """A reader remembers its account's snapshots, so credentials that now select another account get a new one."""
        if self._reader is None or self._reader.account_id != account_id:
            shared = self._shared
            self._reader = SnapshotReader(
                account_id, self._backend, shared.store, shared.options, shared.clocks, shared.held_orders
            )
        return self._reader
