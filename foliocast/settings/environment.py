"""The settings that come from environment variables, and what each kind of command requires of them."""

import os
import re
import ssl
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from urllib.parse import urlsplit

from backends.broker import Login
from backends.registry import BROKERS
from foliocast.settings.account_variables import read_accounts, read_own_group
from foliocast.settings.accounts import PLATFORM, AccountSettings, read_price_login, read_prices
from foliocast.settings.accounts_file import Tables
from foliocast.settings.database_url import EMBEDDED_FILE, read_database_url, sqlite_url
from foliocast.settings.groups import GroupSettings, accounts_by_name, listed_names
from foliocast.settings.nats_variables import (
    read_nats_domain,
    read_nats_max_bytes,
    read_nats_server,
    read_nats_tls,
    read_nats_urls,
)
from foliocast.settings.oauth import OAuthSettings, read_oauth, read_public_url
from foliocast.settings.order_settings import OrderSettings, read_order_settings, refuse_mistyped_names
from portfolio.options import ServiceOptions
from runtime.notifier import NotifyUrl, read_urls
from runtime.variables import Variables
from schemas.errors import Misconfigured
from schemas.groups import name_key

OWN_PREFIXES = ("FOLIOCAST_", "TRADING_", "NATS_", "CACHE_TTL_")
"""How the names of our variables begin, apart from the brokers'."""


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Everything that the user has configured, already checked. docs/settings.md describes each variable."""

    environ: Mapping[str, str] = field(repr=False)
    """The variables that these settings were read from."""
    accounts: tuple[AccountSettings, ...]
    """At least one."""
    groups: tuple[GroupSettings, ...]
    group: GroupSettings | None
    """The one that FOLIOCAST_GROUP names."""
    files: tuple[Path, ...]
    """The accounts file and the secrets' files, whose changes a running process takes up. Empty without the first."""
    tables: Tables | None = field(repr=False)
    """What the accounts file said."""
    allow_missing: bool
    """As given to `read_settings`. If it is set, an account may be `unusable`."""
    token: str | None = field(repr=False)
    prices: str
    """Where the paper backend gets its prices: `SIMULATED`, or the name of a broker."""
    nats_urls: tuple[str, ...] = field(repr=False)
    """Empty for the embedded server."""
    nats_creds: Path | None
    nats_tls: ssl.SSLContext | None
    nats_domain: str | None
    nats_max_bytes: int | None
    database_url: str | None = field(repr=False)
    """Of the database that keeps history, alerts and orders. None if there is none."""
    notify: tuple[NotifyUrl, ...]
    namespace: str
    replicas: int
    service: ServiceOptions
    keep_warm: float
    home: Path
    nats_server: Path | None
    allowed_hosts: tuple[str, ...]
    oauth: OAuthSettings | None
    json_logs: bool

    @property
    def embedded_paper(self) -> bool:
        """Whether some account needs the embedded stack's paper backend."""
        return any(account.awaits_paper_backend for account in self.accounts)

    @property
    def names_no_backend(self) -> bool:
        """If so, the account is the paper account that TRADING_TOKEN selects, or else the default one."""
        account = self.accounts[0]
        return account.backend == PLATFORM and account.awaits_paper_backend

    @property
    def paper_path(self) -> Path:
        """The paper backend's database. `database_url` is the other one, of history, alerts and orders."""
        return self.home / "paper.db"

    def price_login(self) -> Login | None:
        """The login of the broker whose prices the paper backend uses, or None for simulated prices.

        It is read only now, so that a command that needs no prices does not require the broker's keys.
        """
        return read_price_login(Variables(self.environ))

    def orders_of_other_tokens(self) -> OrderSettings:
        """For a platform's token that an HTTP gateway is sent, and that the settings do not name."""
        variables = Variables(self.environ)
        has_accounts_file = variables.text("FOLIOCAST_CONFIG") is not None
        return replace(read_order_settings(variables), are_only_defaults=has_accounts_file)

    def with_variables(self, more: Mapping[str, str]) -> "Settings":
        return read_settings({**self.environ, **more}, allow_missing=self.allow_missing)

    @property
    def scopes(self) -> list[AccountSettings | GroupSettings]:
        """A scope is what a token, a command or a gateway on stdio is bound to: one account, or one group."""
        return [*self.accounts, *self.groups]

    def scope_of(self, entry: Hashable) -> AccountSettings | GroupSettings | None:
        """Of an `entry`, or of an `own_entry`, which may be an account's `source`."""
        for scope in self.scopes:
            if scope.entry == entry:
                return scope
        return next((account for account in self.accounts if account.source == entry), None)

    def own_entry(self) -> Hashable:
        """The key by which a process finds `own_scope` after a reload. A token keeps its account under any name."""
        scope = self.own_scope()
        if isinstance(scope, AccountSettings) and self.token and self.token in (scope.token, scope.bearers.read_token):
            return scope.source
        return scope.entry

    @property
    def own_token_may_write(self) -> bool:
        """Where there are read tokens, a TRADING_TOKEN that nothing names may be a replaced one, so it only reads."""
        if self.token is None or not any(scope.bearers.names_read_token for scope in self.scopes):
            return True
        return any(self.token == scope.token for scope in self.scopes)

    def missing_secrets(self, *, over_http: bool) -> list[str]:
        """A sentence for each. `over_http` adds the tokens that only an HTTP gateway needs."""
        missing = [f"{account.label}: {account.unusable}" for account in self.accounts if account.unusable]
        if over_http:
            missing += [f"{scope.label}: {sentence}" for scope in self.scopes for sentence in scope.bearers.missing]
        return missing

    def require_backend(self, *, token: bool = True) -> None:
        """Check what a command that uses an account needs. Pass `token=False` if each request brings its own."""
        if self.nats_urls and self.names_no_backend:
            raise Misconfigured(
                "NATS_URL is set, so a backend must be named too: set TRADING_API_URL and TRADING_TOKEN, "
                "FOLIOCAST_BACKEND or FOLIOCAST_CONFIG. Or unset NATS_URL to use the embedded stack."
            )
        if self.nats_urls and self.embedded_paper:
            raise Misconfigured(
                '`backend = "paper"` in FOLIOCAST_CONFIG needs the embedded stack, and NATS_URL is set. Unset it, or '
                "run `foliocast paper` and give the account its `url` and `token_env`."
            )
        if not self.nats_urls and self.replicas > 1:
            raise Misconfigured("FOLIOCAST_REPLICAS above 1 needs a NATS cluster. Set NATS_URL, or unset it.")
        if self.embedded_paper:
            self.price_login()  # Raises if the broker's keys are missing.
        # The embedded stack runs a worker, which needs a token even if each request brings its own.
        needs_token = token or not self.nats_urls
        account = self.accounts[0]
        if needs_token and account.url and not account.platform_token:
            raise Misconfigured("TRADING_API_URL is set, so TRADING_TOKEN must be too.")

    def require_bearers(self) -> None:
        """At the start of an HTTP gateway: each token is there, and some token or subject reaches each account."""
        missing = self.missing_secrets(over_http=True)
        if missing:
            raise Misconfigured(f"In FOLIOCAST_CONFIG, {missing[0]}")
        reached = {name for group in self.groups if _has_bearer(group) for name in group.member_names}
        for account in self.accounts:
            if not (_has_bearer(account) or account.speaks_platform_api or account.name in reached):
                raise Misconfigured(
                    f"Over HTTP, {account.label} needs a secret of your choosing for its clients to send. "
                    "Set TRADING_TOKEN, or in FOLIOCAST_CONFIG the `token_env` of the account or of its group."
                )
        self.require_distinct_tokens()

    def require_distinct_tokens(self) -> None:
        """Over HTTP, no token may mean two things."""
        owners = [(scope.token, scope.label) for scope in self.scopes]
        owners += [(scope.bearers.read_token, f"the read token of {scope.label}") for scope in self.scopes]
        labels_by_token: dict[str, str] = {}
        for token, label in owners:
            if token and labels_by_token.setdefault(token, label) != label:
                raise Misconfigured(f"In FOLIOCAST_CONFIG, {labels_by_token[token]} and {label} have the same token.")

    def account_named(self, name: str) -> AccountSettings | None:
        return accounts_by_name(self.accounts).get(name_key(name))

    def own_scope(self, account_name: str | None = None) -> AccountSettings | GroupSettings:
        """What a command or a stdio gateway is bound to. Without FOLIOCAST_GROUP, a command may name any account."""
        if self.group:
            return self.group
        named = self.account_named(account_name) if account_name else None
        if named:
            return named
        if len(self.accounts) == 1:
            return self.accounts[0]
        for account in self.accounts:
            if self.token and self.token in (account.token, account.bearers.read_token):
                return account
        ways = ["set TRADING_TOKEN to the token of the one you mean"]
        names = [account.name for account in self.accounts if account.name]
        if names:
            ways.insert(0, f"give a command `--account` and a name ({listed_names(names)})")
        if self.groups:
            ways.insert(0, f"set FOLIOCAST_GROUP to a group ({listed_names([group.name for group in self.groups])})")
        raise Misconfigured(f"FOLIOCAST_CONFIG has several accounts, so {', or '.join(ways)}.")


def read_settings(environ: Mapping[str, str], *, allow_missing: bool = False, tables: Tables | None = None) -> Settings:
    """Raises `Misconfigured`, which names the first variable that is wrong.

    `allow_missing` is for a reload, a halt and `doctor`, which must go on for the other accounts. An account whose
    secret is missing is then returned as `unusable`, and FOLIOCAST_GROUP may name a group that is gone.
    `tables` stand in for the accounts file, so that only its secrets are read.
    """
    variables = Variables(environ)
    accounts, groups, files, tables = read_accounts(variables, allow_missing=allow_missing, tables=tables)
    _check_broker_flags(variables)
    database_url = _database_url(variables)
    if database_url is None:
        _check_needs_no_database(accounts)
    settings = Settings(
        environ=dict(environ),
        accounts=accounts,
        groups=groups,
        group=read_own_group(variables, groups, allow_missing=allow_missing),
        files=files,
        tables=tables,
        allow_missing=allow_missing,
        namespace=_namespace(variables),
        nats_server=read_nats_server(variables),
        token=variables.secret("TRADING_TOKEN"),
        prices=read_prices(variables),
        nats_urls=read_nats_urls(variables),
        nats_creds=variables.file("NATS_CREDS"),
        nats_tls=read_nats_tls(variables),
        nats_domain=read_nats_domain(variables),
        nats_max_bytes=read_nats_max_bytes(variables),
        database_url=database_url,
        notify=read_urls(variables),
        replicas=variables.whole_number("FOLIOCAST_REPLICAS", 1, low=1, high=5),
        service=_service_options(variables),
        keep_warm=variables.seconds("FOLIOCAST_KEEP_WARM", 120, endless=True),
        home=_home(variables),
        allowed_hosts=_allowed_hosts(variables),
        oauth=read_oauth(variables),
        json_logs=variables.choice("FOLIOCAST_LOG_FORMAT", "text", "json") == "json",
    )
    refuse_mistyped_names(environ, variables.names_read)
    return settings


def throwaway_settings(environ: Mapping[str, str], home: str) -> Settings:
    """The defaults, in another home. Nothing that names a real account or server is carried over."""
    prefixes = (*OWN_PREFIXES, *(broker.prefix for broker in BROKERS.values()))
    kept = {}
    for name, value in environ.items():
        # FOLIOCAST_NATS_SERVER is the path of a program, which the throwaway stack needs too.
        if name == "FOLIOCAST_NATS_SERVER" or not name.startswith(prefixes):
            kept[name] = value
    return read_settings({**kept, "FOLIOCAST_HOME": home})


def _has_bearer(scope: AccountSettings | GroupSettings) -> bool:
    return bool(scope.token or scope.bearers.read_token or scope.bearers.subjects)


def _check_broker_flags(variables: Variables) -> None:
    """A broker's other variables are checked only when it is used."""
    for broker in BROKERS.values():
        for name in broker.flags:
            variables.flag(name)


def _check_needs_no_database(accounts: Sequence[AccountSettings]) -> None:
    for account in accounts:
        if account.orders.first_set:
            raise Misconfigured(
                f"{account.orders.first_set} is set for {account.label}, and needs a database. "
                "Set FOLIOCAST_DATABASE_URL to the same one for the workers and the gateways."
            )


def _namespace(variables: Variables) -> str:
    namespace = variables.text("FOLIOCAST_NAMESPACE") or "foliocast"
    if not re.fullmatch("[A-Za-z0-9_-]{1,64}", namespace):
        raise variables.refusal("FOLIOCAST_NAMESPACE", "up to 64 letters, digits, _ and -")
    return namespace


def _service_options(variables: Variables) -> ServiceOptions:
    defaults = ServiceOptions()
    return ServiceOptions(
        ttl=variables.seconds("CACHE_TTL_PORTFOLIO", defaults.ttl),
        timeout=variables.seconds("FOLIOCAST_TIMEOUT", defaults.timeout, positive=True),
        stale_if_error=variables.seconds("FOLIOCAST_STALE_IF_ERROR", defaults.stale_if_error),
        max_positions=variables.whole_number("FOLIOCAST_MAX_POSITIONS", defaults.max_positions, low=0, high=1_000_000),
        read_only=variables.flag("FOLIOCAST_READ_ONLY"),
        quote_ttl=variables.seconds("CACHE_TTL_QUOTE", defaults.quote_ttl),
        chain_ttl=variables.seconds("CACHE_TTL_CHAIN", defaults.chain_ttl),
        pulse_ttl=variables.seconds("CACHE_TTL_PULSE", defaults.pulse_ttl),
        notifies=tuple(url.digest for url in read_urls(variables)),
    )


def _database_url(variables: Variables) -> str | None:
    url = read_database_url(variables)
    if url is None and variables.text("NATS_URL") is None:
        return sqlite_url(_home(variables) / EMBEDDED_FILE)
    return url


def _allowed_hosts(variables: Variables) -> tuple[str, ...]:
    hosts = variables.items("FOLIOCAST_ALLOWED_HOSTS")
    for host in hosts:
        # A name or an IPv6 address in brackets, and perhaps a port.
        if not re.fullmatch(r"([A-Za-z0-9_.-]+|\[[0-9A-Fa-f:]+\])(:[0-9]{1,5})?", host):
            expected = "host names separated by commas, such as mcp.example.com"
            raise variables.refusal("FOLIOCAST_ALLOWED_HOSTS", expected)
    public_url = read_public_url(variables)
    return (*hosts, urlsplit(public_url).netloc) if public_url else tuple(hosts)


def _home(variables: Variables) -> Path:
    home = variables.path("FOLIOCAST_HOME")
    if home is None:
        from platformdirs import user_data_path

        home = user_data_path("foliocast")
    # The home need not exist yet, but the nearest part of its path that does must be a folder.
    # `Path.exists` raises for a folder that we may not enter, and `os.path.exists` never does.
    nearest = next(path for path in (home, *home.parents) if os.path.exists(path))  # noqa: PTH110
    if not nearest.is_dir():
        raise Misconfigured(f"FOLIOCAST_HOME must be a folder, and {nearest} is a file.")
    return home
