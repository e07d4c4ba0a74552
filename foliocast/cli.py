"""The commands and their arguments. Each imports what it needs when it runs, so that all start quickly."""

import errno
import logging
import os
import re
import sys
import tempfile
from collections.abc import Coroutine
from datetime import datetime
from decimal import Decimal
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import click

from backends.registry import BROKERS
from foliocast import __version__
from foliocast.process import Address
from foliocast.terminal.amounts import parse_amount
from schemas.errors import CommandFailed, Failure, Misconfigured, NatsUnavailable, printable

if TYPE_CHECKING:
    from foliocast.settings import Settings

log = logging.getLogger(__name__)

ADDRESS_PATTERN = r"(?:\[(?P<ipv6>[0-9A-Fa-f:.]+)\]|(?P<host>[A-Za-z0-9.-]{0,253})):(?P<port>[0-9]{1,5})"
BROKERS_WITH_LOGIN = [broker.name for broker in BROKERS.values() if broker.log_in]


class _AddressType(click.ParamType[Address]):
    """Where to listen. An IPv6 host goes in brackets, and an empty host means 127.0.0.1."""

    name = "HOST:PORT"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Address:
        parts = re.fullmatch(ADDRESS_PATTERN, value.strip())
        if not parts or int(parts["port"]) > 65_535:
            self.fail(f"{value!r} is not an address like 127.0.0.1:8700.", param, ctx)
        host = parts["ipv6"] or parts["host"] or "127.0.0.1"
        return host, int(parts["port"])


class _AmountType(click.ParamType[Decimal]):
    """Dollars, as a person types them."""

    name = "AMOUNT"

    def __init__(self, *, may_be_zero: bool = False) -> None:
        self._may_be_zero = may_be_zero

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> Decimal:
        try:
            amount = parse_amount(value)
        except ValueError as error:
            self.fail(str(error), param, ctx)
        if amount == 0 and not self._may_be_zero:
            self.fail("It must be at least 0.01.", param, ctx)
        return amount


# Without this, click would report a negative amount as an unknown option.
_TAKES_AMOUNT = {"ignore_unknown_options": True}

_metrics = click.option("--metrics", type=_AddressType(), help="Serve /metrics, /healthz and /readyz there.")
_ready_fd = click.option("--ready-fd", type=int, hidden=True)


def _example(*lines: str) -> str:
    """The end of a command's help. The `\\b` stops click from wrapping the lines."""
    return "\b\nExample:\n" + "\n".join(f"  {line}" for line in lines)


@click.group(context_settings={"help_option_names": ["-h", "--help"]}, epilog=_example("foliocast demo"))
@click.version_option(__version__, message="foliocast %(version)s")
def cli() -> None:
    """A trading agent's portfolio in one fast call that is never older than it says.

    Settings are environment variables. With none, every command uses a paper account on an embedded stack.

    \b
    Shell completion:
      eval "$(_FOLIOCAST_COMPLETE=bash_source foliocast)"    # or zsh_source
    """


@cli.command(epilog=_example("foliocast gateway", "foliocast gateway --http 127.0.0.1:8800"))
@click.option(
    "--http", type=_AddressType(), help="Serve Streamable HTTP at /mcp. The bearer token selects the account."
)
@_metrics
def gateway(http: Address | None, metrics: Address | None) -> None:
    """Serve MCP, on standard input and output or over HTTP."""
    settings = _settings()
    from foliocast.commands.gateway import on_http, on_stdio

    if http:
        _serve(on_http(settings, http, metrics))
    else:
        _serve(on_stdio(settings, metrics))


@cli.command(epilog=_example("NATS_URL=nats://127.0.0.1:4222 FOLIOCAST_CONFIG=accounts.toml foliocast worker"))
@_metrics
@_ready_fd
def worker(metrics: Address | None, ready_fd: int | None) -> None:
    """Rebuild snapshots after trade events. Run as many as you like."""
    settings = _settings()
    from foliocast.commands.worker import work

    _serve(work(settings, metrics, ready_fd))


@cli.command(epilog=_example("NATS_URL=nats://127.0.0.1:4222 foliocast paper --listen 127.0.0.1:8700"))
@click.option("--listen", type=_AddressType(), default="127.0.0.1:8700", show_default=True, help="Where to serve.")
@_ready_fd
def paper(listen: Address, ready_fd: int | None) -> None:
    """Serve the paper-trading backend over HTTP."""
    settings = _settings()
    from foliocast.commands.paper import serve

    _serve(serve(settings, listen, ready_fd))


@cli.command(epilog=_example("FOLIOCAST_KEEP_WARM=inf foliocast up"))
@click.option("--linger", type=float, hidden=True)
def up(linger: float | None) -> None:
    """Run the embedded stack in the foreground."""
    settings = _settings()
    from foliocast.commands.up import up

    _serve(up(settings, linger))


@cli.command(epilog=_example("foliocast down"))
def down() -> None:
    """Stop every embedded stack in FOLIOCAST_HOME. Accounts are kept."""
    settings = _settings()
    from foliocast.commands.up import down

    _finish(down(settings))


@cli.command(epilog=_example("foliocast demo"))
def demo() -> None:
    """Trade on a throwaway stack, and show the snapshot follow."""
    settings = _settings(logging.WARNING)
    from foliocast.commands.demo import demonstrate

    _finish(demonstrate(settings))


@cli.command(epilog=_example("foliocast status --json | jq .summary.equity"))
@click.option("--json", "as_json", is_flag=True, help="Print the answer of portfolio_status as it is.")
def status(as_json: bool) -> None:
    """Show the portfolio once."""
    settings = _settings(logging.WARNING)
    from foliocast.commands.status import show

    _finish(show(settings, as_json=as_json))


@cli.command(epilog=_example("foliocast watch"))
@click.option("--json", "as_json", is_flag=True, help="Print each snapshot as one line of JSON.")
def watch(as_json: bool) -> None:
    """Show the portfolio live, and keep it warm. Ctrl-C ends it."""
    settings = _settings(logging.WARNING)
    from foliocast.commands.watch import watch

    _serve(watch(settings, as_json=as_json))


@cli.command(epilog=_example("foliocast doctor"))
def doctor() -> None:
    """Check settings, backend, token, NATS, worker and clocks."""
    settings = _settings(logging.ERROR)
    from foliocast.commands.doctor import examine

    _finish(examine(settings))


@cli.group(epilog=_example("foliocast account list"))
def account() -> None:
    """Open, list, fund, choose, reset and delete the paper accounts in FOLIOCAST_HOME, and renew their tokens."""


@account.command("new", epilog=_example("foliocast account new --cash 25,000"))
@click.option("--cash", type=_AmountType(may_be_zero=True), help="Its opening cash. The default is 100,000.")
@click.option("--json", "as_json", is_flag=True, help="Print account_id and token as JSON.")
def account_new(cash: Decimal | None, as_json: bool) -> None:
    """Open a paper account, and print its token once."""
    from foliocast.commands.account import new

    new(_settings(), cash, as_json=as_json)


@account.command("list", epilog=_example("foliocast account list"))
def account_list() -> None:
    """List the paper accounts."""
    from foliocast.commands.account import show_all

    show_all(_settings())


@account.command("deposit", context_settings=_TAKES_AMOUNT, epilog=_example("foliocast account deposit paper-001 500"))
@click.argument("account", metavar="ID")
@click.argument("amount", type=_AmountType())
def account_deposit(account: str, amount: Decimal) -> None:
    """Add cash to a paper account. It does not count as profit."""
    from foliocast.commands.transfer import deposit

    deposit(_settings(), account, amount)


@account.command(
    "withdraw", context_settings=_TAKES_AMOUNT, epilog=_example("foliocast account withdraw paper-001 1,250.50")
)
@click.argument("account", metavar="ID")
@click.argument("amount", type=_AmountType())
def account_withdraw(account: str, amount: Decimal) -> None:
    """Take cash out of a paper account, up to its buying power. It does not count as a loss."""
    from foliocast.commands.transfer import withdraw

    withdraw(_settings(), account, amount)


@account.command("split", epilog=_example("foliocast account split paper-001 NVDA 10:1"))
@click.argument("account", metavar="ID")
@click.argument("symbol")
@click.argument("ratio")
@click.option(
    "--ex-date",
    type=click.DateTime(["%Y-%m-%d"]),
    metavar="YYYY-MM-DD",
    help="The first day at the new price. The default is the day that the price jumped, or else today.",
)
def account_split(account: str, symbol: str, ratio: str, ex_date: datetime | None) -> None:
    """Apply a stock split to a paper account on real prices.

    RATIO is new shares to old, such as 4:1 or 1:10. 1:1 says that a suspected split was none.
    """
    from foliocast.commands.split import split

    split(_settings(), account, symbol, ratio, ex_date.date() if ex_date else None)


@account.command("use", epilog=_example("foliocast account use paper-002"))
@click.argument("account", metavar="ID")
def account_use(account: str) -> None:
    """Make it the account that a gateway with no settings trades on."""
    from foliocast.commands.account import use

    use(_settings(), account)


@account.command("rotate", epilog=_example("foliocast account rotate paper-001 --json"))
@click.argument("account", metavar="ID")
@click.option("--json", "as_json", is_flag=True, help="Print account_id and token as JSON.")
def account_rotate(account: str, as_json: bool) -> None:
    """Give an account a new token, which ends its old ones."""
    from foliocast.commands.account import rotate

    rotate(_settings(), account, as_json=as_json)


@account.command("reset", epilog=_example("foliocast account reset paper-001"))
@click.argument("account", required=False)
@click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
def account_reset(account: str | None, yes: bool) -> None:
    """Erase an account's positions, orders and history, and restore its opening cash."""
    from foliocast.commands.account import reset

    reset(_settings(), account, ask=not yes)


@account.command("delete", epilog=_example("foliocast account delete paper-002"))
@click.argument("account", metavar="ID")
@click.option("--yes", "-y", is_flag=True, help="Do not ask first.")
def account_delete(account: str, yes: bool) -> None:
    """Delete a paper account for good, and end its tokens."""
    from foliocast.commands.account import delete

    delete(_settings(), account, ask=not yes)


@cli.command(epilog=_example("foliocast backup foliocast.zip"))
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
def backup(file: Path) -> None:
    """Write the accounts and tokens in FOLIOCAST_HOME to FILE. The stack may be running."""
    from foliocast.commands.backup import backup

    backup(_settings(), file)


@cli.command(epilog=_example("FOLIOCAST_HOME=new-home foliocast restore foliocast.zip"))
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
def restore(file: Path) -> None:
    """Put a backup into a FOLIOCAST_HOME that has no data."""
    from foliocast.commands.backup import restore

    restore(_settings(), file)


@cli.command(epilog=_example("SCHWAB_CALLBACK_URL=https://127.0.0.1:8182 foliocast login schwab"))
@click.argument("broker", type=click.Choice(BROKERS_WITH_LOGIN, case_sensitive=False))
def login(broker: str) -> None:
    """Log in to Schwab in a browser, and write SCHWAB_TOKEN_FILE."""
    from foliocast.commands.login import log_in

    log_in(_settings(), broker)


@cli.command(epilog=_example("foliocast record today.jsonl --since 2026-05-26T09:30-04:00"))
@click.argument("file", type=click.Path(dir_okay=False, writable=True, path_type=Path))
@click.option("--account", metavar="ID", help="Only this account.")
@click.option("--since", metavar="TIME", help="Only events from this time on: ISO 8601, with an offset.")
def record(file: Path, account: str | None, since: str | None) -> None:
    """Write the stream's events to FILE, for `replay`."""
    from schemas.times import UtcTime

    if not file.absolute().parent.is_dir():
        raise click.BadParameter(f"There is no folder {file.parent}.", param_hint="FILE")
    try:
        start = None if since is None else UtcTime.parse(since)
    except ValueError as error:
        raise click.BadParameter(f"{error}.", param_hint="--since") from None
    settings = _settings(logging.WARNING)
    from foliocast.commands.record import record

    _finish(record(settings, file, account, start))


@cli.command(epilog=_example("foliocast replay today.jsonl --json"))
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--json", "as_json", is_flag=True, help="Print each snapshot as one line of JSON.")
@click.option("--each", is_flag=True, help="Print the snapshot after every event, not only the last.")
def replay(file: Path, as_json: bool, each: bool) -> None:
    """Play FILE through the real worker, on a throwaway stack."""
    settings = _settings(logging.WARNING, throwaway=True)
    from foliocast.commands.replay import replay

    _finish(replay(settings, file, as_json=as_json, each=each))


@cli.command(
    epilog=_example("""echo '{"type": "price.changed", "data": {"symbol": "SPY", "price": 500}}' | foliocast sandbox""")
)
@click.argument("file", required=False, type=click.Path(exists=True, dir_okay=False, path_type=Path))
def sandbox(file: Path | None) -> None:
    """Run a throwaway stack whose prices and clock are set by events.

    It plays FILE, if given, and prints the settings with which to attach. Each line on standard input is then an event,
    and is answered with a snapshot or an error. It ends when its input closes.
    """
    parent_id = os.getppid()  # before the slow imports, during which it may end
    settings = _settings(logging.WARNING, throwaway=True)
    from foliocast.commands.sandbox import sandbox

    _serve(sandbox(settings, file, parent_id))


def _settings(level: int = logging.INFO, *, throwaway: bool = False) -> "Settings":
    """Read the settings, and set up logging as they say."""
    from foliocast.process import logs
    from foliocast.settings import read_settings, throwaway_settings

    settings = throwaway_settings(os.environ, tempfile.gettempdir()) if throwaway else read_settings(os.environ)
    logs.configure(as_json=settings.json_logs, level=level)
    for account in settings.accounts:
        for warning in account.warnings:
            log.warning("%s", warning)
    return settings


def _serve(work: Coroutine[Any, Any, None]) -> bool:
    """Run a command that a signal is meant to end. Returns whether it finished by itself."""
    from foliocast.process.lifecycle import run

    return run(work)


def _finish(work: Coroutine[Any, Any, None]) -> None:
    """Run a command that is meant to finish by itself, and so has failed if a signal ends it."""
    if not _serve(work):
        raise click.Abort


def main() -> None:
    """Run a command. An error that we expect is one line, with status 2 for bad settings and 1 for the rest."""
    try:
        cli(prog_name="foliocast")
    except Misconfigured as error:
        _exit(2, f"Error: {error}")
    except Failure as failure:
        _exit(1, f"Error ({failure.code}): {failure}")
    except (CommandFailed, NatsUnavailable) as error:
        _exit(1, f"Error: {error}")
    except OSError as error:
        advice = " The disk is full." if error.errno == errno.ENOSPC else ""
        _exit(1, f"Error: {error}.{advice}")


def _exit(status: int, message: str) -> NoReturn:
    """The message may quote a backend or a file's name, so nothing in it but a line break reaches the terminal raw."""
    for line in message.split("\n"):
        click.echo(printable(line, 10_000), err=True)
    sys.exit(status)
