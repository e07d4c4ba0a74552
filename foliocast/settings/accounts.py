"""The settings of one account, whether they come from the environment or from the file `FOLIOCAST_CONFIG`."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import astuple, dataclass, field, replace
from pathlib import Path

from backends.broker import Login
from backends.holdings_file.source import HoldingsSource
from backends.registry import BROKERS
from foliocast.settings.order_settings import OrderSettings
from foliocast.settings.secrets import Bearers
from runtime.variables import Variables

PLATFORM = "platform"
"""Any server of the platform API, such as the paper backend."""
FILE = "file"
"""A broker's positions export."""
PAPER = "paper"
"""One of the embedded paper accounts, named by its id. Only the accounts file has this backend."""
PLATFORM_RATE_LIMIT = 120
SIMULATED = "simulated"


@dataclass(frozen=True, kw_only=True)
class PaperSource:
    """An embedded paper account that the accounts file names."""

    account_id: str
    prices: str
    stack_token: str | None = field(default=None, repr=False)
    """What the stack's paper backend knows it by. None until the stack runs."""


@dataclass(frozen=True, kw_only=True)
class AccountSettings:
    """Where one account is kept, and how to reach it."""

    label: str
    """How messages name the account before its id is known."""
    name: str | None = None
    """What people and agents call it. Only the accounts file gives one."""
    entry: Hashable = None
    """Equal for the same entry in two versions of the accounts file: its name, or else its `source`."""
    source: Hashable = None
    """Which keys of the accounts file say where it is and where its secrets come from, and their values."""
    backend: str
    """`PLATFORM`, `FILE`, `PAPER`, or the name of a broker."""
    url: str | None
    """The address of the platform API, if it has one. That of the embedded paper backend is None until it runs."""
    token: str | None = field(repr=False)
    """The secret that selects this account at a gateway over HTTP. A `PLATFORM` also takes it as its bearer token."""
    token_env: str = "TRADING_TOKEN"
    """Where messages say that it comes from."""
    token_file: Path | None = None
    bearers: Bearers = field(default_factory=Bearers)
    unusable: str | None = None
    """Why it cannot be reached: one of its secrets is missing. What rests on those is then unset."""
    rate_limit: float
    """Requests a minute, or 0 for no limit."""
    rate_limit_is_default: bool = False
    """Whether the user set no limit for this account."""
    routes: dict[str, str] = field(default_factory=dict)
    """The paths of the platform API that the user has overridden."""
    login: Login | None = None
    """Only for an account at a broker."""
    holdings: HoldingsSource | None = None
    """Only for a `FILE`."""
    paper: PaperSource | None = None
    """Only for a `PAPER` account."""
    orders: OrderSettings = field(default_factory=OrderSettings)
    warnings: tuple[str, ...] = ()
    """What its entry in `FOLIOCAST_CONFIG` says to no effect. Released files may do so, and are not refused."""

    @property
    def speaks_platform_api(self) -> bool:
        return self.backend in (PLATFORM, PAPER)

    @property
    def awaits_paper_backend(self) -> bool:
        """Whether it is on the embedded paper backend, whose address the stack has yet to give."""
        return self.speaks_platform_api and self.url is None and not self.unusable

    @property
    def platform_token(self) -> str | None:
        return self.paper.stack_token if self.paper else self.token

    @property
    def has_credentials(self) -> bool:
        """False for a platform without a token, as in the settings of an HTTP gateway whose clients bring theirs."""
        return bool(self.platform_token) or not self.speaks_platform_api

    @property
    def can_trade(self) -> bool:
        """A broker's account is read-only unless its settings say otherwise."""
        if self.unusable:
            return self.backend != FILE  # so that a trade is told the cause, and not that the account is read-only
        if self.login is not None:
            return self.orders.at_broker and BROKERS[self.backend].orders is not None
        return self.speaks_platform_api

    def identity(self) -> tuple[object, ...]:
        """Equal for settings that reach the same account in the same way.

        A hash of its repr names the user's stack folder, so the repr must stay the same in every release.
        """
        if self.paper:
            return self.backend, self.paper.account_id, self.paper.prices
        if self.holdings:
            return self.backend, *map(str, astuple(self.holdings))
        login = None if self.login is None else astuple(self.login)
        return self.backend, self.url, str(self.token_file) if self.token_file else self.token, self.routes, login

    def is_served_like(self, other: "AccountSettings") -> bool:
        """Whether a process that serves one can go on unchanged with the other."""
        return replace(self, label=other.label, warnings=other.warnings, bearers=other.bearers) == other


def earlier_entries(earlier: Iterable[AccountSettings], now: Sequence[AccountSettings]) -> dict[Hashable, Hashable]:
    """Maps the `entry` of each account in `now` to its `entry` before the reload. A new account is left out."""
    unmatched = {account.entry: account.source for account in earlier}
    matches = {}
    # First those that have the same name and source as before.
    for account in now:
        if account.entry in unmatched and unmatched[account.entry] == account.source:
            matches[account.entry] = account.entry
            del unmatched[account.entry]
    # Then those that were renamed, by their source.
    entry_by_source = {source: entry for entry, source in unmatched.items()}
    for account in now:
        if account.entry not in matches and account.source in entry_by_source:
            matches[account.entry] = entry_by_source.pop(account.source)
            del unmatched[matches[account.entry]]
    # Then those whose source has changed, by their name.
    for account in now:
        if account.entry not in matches and account.entry in unmatched:
            matches[account.entry] = account.entry
    return matches


def is_live(backend: str, login: Login | None) -> bool:
    """Whether the account is at a broker, and holds real money."""
    return login is not None and BROKERS[backend].is_live(login)


def backend_names() -> list[str]:
    """What FOLIOCAST_BACKEND may be. The first is the default. The accounts file also takes `PAPER`."""
    return [PLATFORM, *BROKERS, FILE]


def default_rate_limit(backend: str) -> int:
    if backend == PLATFORM:
        return PLATFORM_RATE_LIMIT
    if backend in (FILE, PAPER):
        return 0
    return BROKERS[backend].rate_limit


def read_prices(variables: Variables) -> str:
    """`SIMULATED`, or the name of a broker."""
    with_price_feed = [broker.name for broker in BROKERS.values() if broker.price_feed]
    return variables.choice("FOLIOCAST_PRICES", SIMULATED, *with_price_feed)


def read_price_login(variables: Variables) -> Login | None:
    """The login of the broker that FOLIOCAST_PRICES names, or None if it names none."""
    prices = read_prices(variables)
    if prices == SIMULATED:
        return None
    login: Login = BROKERS[prices].read_login(variables, None)
    return login
