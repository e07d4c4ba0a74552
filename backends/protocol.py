"""What the worker and the gateway may ask of one account's backend."""

from collections.abc import AsyncGenerator, Collection, Sequence
from datetime import date
from decimal import Decimal
from typing import NamedTuple, Protocol, runtime_checkable

from schemas.account_kind import AccountKind
from schemas.activity import ActivityPage, ValuationPage
from schemas.broker_orders import BrokerOrder, OrderReport
from schemas.events import EventData, TradeStep
from schemas.instruments import Instrument
from schemas.market import Chain, ChainRequest, Price, Pulse, Quote
from schemas.orders import Order
from schemas.rules.assembly import AccountReplies, RecentTrades
from schemas.rules.splits import Close, Split
from schemas.times import UtcTime
from schemas.trading import Execution, OrderProgress, Outcome, Plan


class QuoteSource(Protocol):
    """Anything that has stock quotes and option chains."""

    async def quotes(self, symbols: Sequence[str]) -> dict[str, Quote]:
        """A symbol that has no quote is left out."""

    async def chain(self, request: ChainRequest) -> Chain: ...


class ServerInfo(NamedTuple):
    """Where a backend is, and what it said of itself when it was last asked for the account."""

    url: str
    backend_id: str | None = None
    """Equal at every address of one backend, and different for any other."""
    rate_limit: float | None = None
    """Requests a minute, or 0 for no limit."""
    account_kind: AccountKind = "unknown"
    ledger_id: str | None = None
    """Like `backend_id`, but it stays the same when the backend is moved, or restored from a backup."""
    books_id: str | None = None
    """It changes when the account's past is erased or rewritten, as by a reset."""
    covers: tuple[str, ...] = ()
    """For a file, a key for each account in it that was last taken. A group must not have one twice."""


class Backend(QuoteSource, Protocol):
    """Read access to one account, and to its backend's market data. Every error is raised as a `Failure`."""

    @property
    def cost(self) -> int:
        """The requests that `holdings` and `history` take together, out of the account's rate limit."""

    @property
    def fingerprint(self) -> str:
        """Equal for equal credentials, and of no use in finding them."""

    @property
    def forwards_token(self) -> bool:
        """Whether a client's bearer token is the backend's own credential, rather than a secret of the operator's."""

    @property
    def server(self) -> ServerInfo: ...

    async def identify(self) -> str:
        """The id of the account that the credentials select."""

    async def holdings(self) -> AccountReplies:
        """Account, stocks, options and pending trades, asked for at once."""

    async def history(self) -> RecentTrades:
        """The account's latest executed trades."""

    async def pulse(self) -> Pulse:
        """A short summary of the whole market."""


class TradingBackend(Protocol):
    """A backend that can also trade.

    Each method sends its request at most once, and fails with `outcome_unknown` if it may have taken effect.
    """

    async def plan(self, order: Order, timeout: float) -> Plan:
        """A plan with all of the order's terms. An order that the backend cannot express is `unsupported`."""

    async def confirm(self, trade_id: str, timeout: float) -> Execution | OrderProgress:
        """The order's present state. One that ended with nothing filled is `rejected`."""

    async def cancel(self, trade_id: str, timeout: float) -> Outcome:
        """What is true of the order afterwards: it may have filled first."""


class BrokerOrders(Protocol):
    """Placing orders at a broker, which knows nothing of plans. The gate in `portfolio.orders` holds those.

    Each method ends within its `timeout`. A 429 on market data holds none of them up.
    """

    @property
    def refuses_duplicates(self) -> bool:
        """Whether a second `submit` of one `trade_id` can never make a second order."""

    async def check(self, order: BrokerOrder, timeout: float) -> list[str]:
        """Raises `unsupported` if the broker offers no such order, and `rejected` if it would refuse this one.

        It changes nothing. It returns sentences that the agent should read before it confirms.
        """

    async def prepare(self, order: BrokerOrder, timeout: float) -> str:
        """What `find` will need to know of the moment before `submit`. It is stored with the order."""

    async def submit(self, order: BrokerOrder, timeout: float) -> OrderReport | str:
        """Send the order once, and return its report or else only its id at the broker.

        It fails with `outcome_unknown` if the order may exist, and with any other code only if this request made none.
        """

    async def find(self, order: BrokerOrder, prepared: str, timeout: float) -> list[OrderReport]:
        """The broker's orders that may be this one, whose `submit` had no known outcome."""

    async def look_up(self, order_id: str, timeout: float) -> OrderReport: ...

    async def cancel(self, order_id: str, timeout: float) -> None:
        """Ask once. A fill can still come first, and being too late is no failure: `look_up` tells what is true."""


@runtime_checkable
class ActivityBackend(Protocol):
    """A backend that can tell of the account's past, so that the history has no gap where no worker ran."""

    @property
    def page_cost(self) -> int:
        """The most requests that one call of `activity` or `valuations` takes, out of the account's rate limit."""

    @property
    def shortest_gap(self) -> float:
        """The seconds between two records from which `valuations` is worth asking. Infinite if it never has any."""

    async def activity(self, cursor: str | None) -> ActivityPage:
        """What follows the page that gave `cursor`. Without one, the oldest that the backend has."""

    async def valuations(self, after: UtcTime | None, before: UtcTime) -> ValuationPage:
        """Those strictly between the two times. Without `after`, from as far back as `activity` reaches."""


@runtime_checkable
class PastPrices(Protocol):
    """A source of a stock's past prices, for a benchmark."""

    async def prices_at(self, symbol: str, times: Sequence[UtcTime]) -> list[Decimal | None]:
        """For each time, the last price known by then, or None. All are adjusted for splits alike.

        A source of daily bars gives the last close, and for a time in the present session the latest price.
        """


class StreamUpdate(NamedTuple):
    """A backend's notice that an account has changed."""

    account_id: str | None = None
    """None for every account on the stream."""
    trade: tuple[TradeStep, EventData] | None = None
    """What happened to which trade, if the backend says."""
    time: UtcTime | None = None
    connected: bool = False
    """The stream has just opened, and anything may have happened while it was closed."""
    may_be_early: bool = True
    """Whether the backend's replies may not show the change yet."""


@runtime_checkable
class StreamingBackend(Protocol):
    """A backend that pushes an update whenever the account changes."""

    @property
    def stream_key(self) -> str | None:
        """After `identify`: equal for the accounts that share a stream, and None if streaming is off."""

    def updates(self) -> AsyncGenerator[StreamUpdate]:
        """The updates of one connection. The first is `connected`, and the connection ends in a `Failure`."""


class PriceFeed(QuoteSource, Protocol):
    """A broker as the paper ledger's source of prices."""

    @property
    def name(self) -> str: ...

    @property
    def close_is_never_adjusted(self) -> bool:
        """Whether `close` is known to give what was paid on that day, whatever has split since."""

    async def option_prices(self, options: Collection[Instrument]) -> dict[Instrument, Price]:
        """An option that has no price is left out."""

    async def close(self, symbol: str, day: date) -> Decimal | None:
        """A stock's closing price on that day, if the broker has one."""

    async def closes(self, symbol: str, since: date) -> list[Close]:
        """A stock's closes from that day on, oldest first. They may be adjusted for splits."""

    async def splits(self, symbols: Sequence[str], since: date) -> list[Split] | None:
        """Those from that day on, and perhaps some that are to come. None if the broker does not report splits."""
