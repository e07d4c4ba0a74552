"""The settings, read and checked once at start-up."""

import os
import re
import ssl
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from foliocast.settings.accounts import AccountSettings, read_accounts
from foliocast.settings.logins import read_login
from portfolio.options import ServiceOptions
from runtime.variables import Variables, checked_url
from schemas.errors import Misconfigured
from schemas.logins import Login


@dataclass(frozen=True, kw_only=True)
class Settings:
    environ: Mapping[str, str] = field(repr=False)
    accounts: tuple[AccountSettings, ...]
    token: str | None = field(repr=False)
    prices: str
    nats_urls: tuple[str, ...] = field(repr=False)
    """Empty for the embedded server."""
    nats_creds: Path | None
    nats_tls: ssl.SSLContext | None
    namespace: str
    replicas: int
    service: ServiceOptions
    keep_warm: float
    home: Path
    nats_server: Path | None
    allowed_hosts: tuple[str, ...]
    json_logs: bool

    @property
    def embedded_paper(self) -> bool:
        return self.accounts[0].backend == "platform" and self.accounts[0].url is None

    @property
    def database(self) -> Path:
        return self.home / "paper.db"

    def price_login(self) -> Login | None:
        """The broker whose prices the paper backend uses."""
        return None if self.prices == "simulated" else read_login(self.prices, Variables(self.environ))

    def with_variables(self, more: Mapping[str, str]) -> "Settings":
        return read_settings({**self.environ, **more})

    def require_backend(self, *, token: bool = True) -> None:
        """For commands that use an account. Without `token`, each request brings its own."""
        if self.nats_urls and self.embedded_paper:
            raise Misconfigured(
                "NATS_URL is set, so a backend must be named too: set TRADING_API_URL and TRADING_TOKEN, "
                "FOLIOCAST_BACKEND or FOLIOCAST_CONFIG. Or unset NATS_URL to use the embedded stack."
            )
        if not self.nats_urls and self.replicas > 1:
            raise Misconfigured("FOLIOCAST_REPLICAS above 1 needs a NATS cluster. Set NATS_URL, or unset it.")
        if self.embedded_paper:
            self.price_login()
        account = self.accounts[0]
        # The embedded stack's worker needs a token in any case.
        if account.backend == "platform" and account.url and not account.token and (token or not self.nats_urls):
            raise Misconfigured("TRADING_API_URL is set, so TRADING_TOKEN must be too.")

    def require_bearers(self) -> None:
        """Over HTTP, each account must have a token that selects it alone."""
        seen: dict[str, str] = {}
        for account in self.accounts:
            if account.is_broker and not account.token:
                raise Misconfigured(
                    f"Over HTTP, {account.label} needs a secret of your choosing for its clients to send. "
                    "Set TRADING_TOKEN, or `token_env` in FOLIOCAST_CONFIG."
                )
            if account.token and (twin := seen.setdefault(account.token, account.label)) != account.label:
                raise Misconfigured(f"In FOLIOCAST_CONFIG, {twin} and {account.label} have the same token.")

    def own_account(self) -> AccountSettings:
        """The one account of a command that serves one."""
        if len(self.accounts) == 1:
            return self.accounts[0]
        for account in self.accounts:
            if self.token and account.token == self.token:
                return account
        raise Misconfigured(
            "FOLIOCAST_CONFIG has several accounts. Set TRADING_TOKEN to the token of the one you mean."
        )


def read_settings(environ: Mapping[str, str]) -> Settings:
    variables = Variables(environ)
    accounts = read_accounts(variables)
    variables.flag("ALPACA_PAPER_TRADE")  # the brokers' other settings are checked only when they are used
    variables.flag("SCHWAB_STREAM")
    namespace = variables.text("FOLIOCAST_NAMESPACE") or "foliocast"
    if not re.fullmatch("[A-Za-z0-9_-]{1,64}", namespace):
        raise variables.refuse("FOLIOCAST_NAMESPACE", "up to 64 letters, digits, _ and -")
    if (program := variables.file("FOLIOCAST_NATS_SERVER")) and not os.access(program, os.X_OK):
        raise variables.refuse("FOLIOCAST_NATS_SERVER", "the path of a program")
    return Settings(
        environ=dict(environ),
        accounts=accounts,
        token=variables.secret("TRADING_TOKEN"),
        prices=variables.choice("FOLIOCAST_PRICES", "simulated", "schwab", "alpaca"),
        nats_urls=_nats_urls(variables.text("NATS_URL") or ""),
        nats_creds=variables.file("NATS_CREDS"),
        nats_tls=_nats_tls(variables),
        namespace=namespace,
        replicas=variables.whole("FOLIOCAST_REPLICAS", 1, 1, 5),
        service=ServiceOptions(
            ttl=variables.seconds("CACHE_TTL_PORTFOLIO", ServiceOptions.ttl),
            timeout=variables.seconds("FOLIOCAST_TIMEOUT", ServiceOptions.timeout, positive=True),
            stale_if_error=variables.seconds("FOLIOCAST_STALE_IF_ERROR", ServiceOptions.stale_if_error),
            max_positions=variables.whole("FOLIOCAST_MAX_POSITIONS", ServiceOptions.max_positions, 0, 1_000_000),
            read_only=variables.flag("FOLIOCAST_READ_ONLY"),
            quote_ttl=variables.seconds("CACHE_TTL_QUOTE", ServiceOptions.quote_ttl),
            chain_ttl=variables.seconds("CACHE_TTL_CHAIN", ServiceOptions.chain_ttl),
            pulse_ttl=variables.seconds("CACHE_TTL_PULSE", ServiceOptions.pulse_ttl),
        ),
        keep_warm=variables.seconds("FOLIOCAST_KEEP_WARM", 120, endless=True),
        home=_home(variables),
        nats_server=program,
        allowed_hosts=_allowed_hosts(variables),
        json_logs=variables.choice("FOLIOCAST_LOG_FORMAT", "text", "json") == "json",
    )


def throwaway_settings(environ: Mapping[str, str], home: str) -> Settings:
    """The defaults, in another home. Nothing that names a real account or server is carried over."""
    ours = ("FOLIOCAST_", "TRADING_", "NATS_", "CACHE_TTL_", "ALPACA_", "SCHWAB_")
    kept = {
        name: value for name, value in environ.items() if name == "FOLIOCAST_NATS_SERVER" or not name.startswith(ours)
    }
    return read_settings({**kept, "FOLIOCAST_HOME": home})


def _nats_urls(text: str) -> tuple[str, ...]:
    urls = [url if "://" in url else f"nats://{url}" for url in map(str.strip, text.split(",")) if url]
    if text and not urls:
        raise Misconfigured("NATS_URL must be one URL or several, separated by commas.")
    return tuple(checked_url("NATS_URL", url, ("nats", "tls"), login=True) for url in urls)


def _nats_tls(variables: Variables) -> ssl.SSLContext | None:
    authority, cert, key = (variables.file(name) for name in ("NATS_CA", "NATS_CERT", "NATS_KEY"))
    if key and not cert:
        raise Misconfigured("NATS_KEY is set, so NATS_CERT must be too.")
    if not (authority or cert):
        return None
    blamed = "NATS_CA must be a PEM file of certificates"
    try:
        context = ssl.create_default_context(cafile=authority)
        blamed = "NATS_CERT and NATS_KEY must be a PEM certificate and its unencrypted key"
        if cert:
            context.load_cert_chain(cert, key, password="")
    except OSError as error:
        raise Misconfigured(f"{blamed} ({error.strerror}).") from None
    return context


def _allowed_hosts(variables: Variables) -> tuple[str, ...]:
    hosts = tuple(filter(None, map(str.strip, (variables.text("FOLIOCAST_ALLOWED_HOSTS") or "").split(","))))
    if not all(re.fullmatch(r"([A-Za-z0-9_.-]+|\[[0-9A-Fa-f:]+\])(:[0-9]{1,5})?", host) for host in hosts):
        raise variables.refuse("FOLIOCAST_ALLOWED_HOSTS", "host names separated by commas, such as mcp.example.com")
    return hosts


def _home(variables: Variables) -> Path:
    if (home := variables.path("FOLIOCAST_HOME")) is None:
        from platformdirs import user_data_path

        home = user_data_path("foliocast")
    nearest = next(folder for folder in (home, *home.parents) if os.path.exists(folder))  # noqa: PTH110 (never raises)
    if not nearest.is_dir():
        raise Misconfigured(f"FOLIOCAST_HOME must be a folder, and {nearest} is a file.")
    return home
