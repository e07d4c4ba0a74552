"""The commands and their arguments. Each imports what it needs when it runs, so that all start quickly."""

import contextlib
import errno
import io
import logging
import os
import sys
from pathlib import Path
from typing import NoReturn

import click

from backends.registry import BROKERS
from foliocast import __version__
from foliocast.cli import oversight
from foliocast.cli.account import account
from foliocast.cli.arguments import AddressType, IdType, TimeType, account_option, example, since_option, yes_option
from foliocast.cli.past import history, trades
from foliocast.cli.running import load_settings, run_to_the_end, serve_until_stopped
from foliocast.process import Address
from foliocast.process.garbage import spare_the_collector
from schemas.errors import CommandFailed, Failure, Misconfigured, NatsUnavailable, printable
from schemas.rules.history.times import When

BROKERS_WITH_LOGIN = [broker.name for broker in BROKERS.values() if broker.log_in]


_metrics = click.option("--metrics", type=AddressType(), help="Serve /metrics, /healthz and /readyz there.")
_ready_fd = click.option("--ready-fd", type=int, hidden=True)


@click.group(context_settings={"help_option_names": ["-h", "--help"]}, epilog=example("foliocast demo"))
@click.version_option(__version__, message="foliocast %(version)s")
def cli() -> None:
    """A trading agent's portfolio in one fast call that is never older than it says.

    Settings are environment variables. With none, every command uses a paper account on an embedded stack.

    \b
    Shell completion:
      eval "$(_FOLIOCAST_COMPLETE=bash_source foliocast)"    # or zsh_source
    """


for command in account, history, trades, *oversight.COMMANDS:
    cli.add_command(command)


@cli.command(epilog=example("foliocast gateway", "foliocast gateway --http 127.0.0.1:8800"))
@click.option("--http", type=AddressType(), help="Serve Streamable HTTP at /mcp. The bearer token selects the account.")
@_metrics
def gateway(http: Address | None, metrics: Address | None) -> None:
    """Serve MCP, on standard input and output or over HTTP."""
    settings = load_settings()
    from foliocast.commands.gateway import on_http, on_stdio

    if http:
        serve_until_stopped(on_http(settings, http, metrics))
    else:
        serve_until_stopped(on_stdio(settings, metrics))


@cli.command(epilog=example("NATS_URL=nats://127.0.0.1:4222 FOLIOCAST_CONFIG=accounts.toml foliocast worker"))
@_metrics
@_ready_fd
def worker(metrics: Address | None, ready_fd: int | None) -> None:
    """Rebuild snapshots after trade events. Run as many as you like."""
    settings = load_settings()
    from foliocast.commands.worker import work

    serve_until_stopped(work(settings, metrics, ready_fd))


@cli.command(epilog=example("NATS_URL=nats://127.0.0.1:4222 foliocast paper --listen 127.0.0.1:8700"))
@click.option("--listen", type=AddressType(), default="127.0.0.1:8700", show_default=True, help="Where to serve.")
@_ready_fd
def paper(listen: Address, ready_fd: int | None) -> None:
    """Serve the paper-trading backend over HTTP."""
    settings = load_settings()
    from foliocast.commands.paper import serve

    serve_until_stopped(serve(settings, listen, ready_fd))


@cli.command(epilog=example("FOLIOCAST_KEEP_WARM=inf foliocast up"))
@click.option("--linger", type=float, hidden=True)
def up(linger: float | None) -> None:
    """Run the embedded stack in the foreground."""
    settings = load_settings()
    from foliocast.commands.up import up

    serve_until_stopped(up(settings, linger))


@cli.command(epilog=example("foliocast down"))
def down() -> None:
    """Stop every embedded stack in FOLIOCAST_HOME. Accounts are kept."""
    settings = load_settings(with_accounts=False)
    from foliocast.commands.up import down

    run_to_the_end(down(settings))


@cli.command(epilog=example("foliocast demo"))
def demo() -> None:
    """Trade on a throwaway stack, and show the snapshot follow."""
    settings = load_settings(logging.WARNING)
    from foliocast.commands.demo import demonstrate

    run_to_the_end(demonstrate(settings))


@cli.command(epilog=example("foliocast status --json | jq .summary.equity", "foliocast status --at 2026-05-22"))
@click.option("--json", "as_json", is_flag=True, help="Print the answer of portfolio_status as it is.")
@click.option("--at", type=TimeType(), help="Show it as it was then: ISO 8601, a date, or a span back such as 2h.")
@account_option
def status(as_json: bool, at: When | None, account: str | None) -> None:
    """Show the portfolio once."""
    settings = load_settings(logging.WARNING)
    from foliocast.commands.status import show

    run_to_the_end(show(settings, account, at, as_json=as_json))


@cli.command(epilog=example("foliocast watch"))
@click.option("--json", "as_json", is_flag=True, help="Print each snapshot as one line of JSON.")
@account_option
def watch(as_json: bool, account: str | None) -> None:
    """Show the portfolio live, and keep it warm. Ctrl-C ends it."""
    settings = load_settings(logging.WARNING)
    from foliocast.commands.watch import watch

    serve_until_stopped(watch(settings, account, as_json=as_json))


@cli.command(epilog=example("foliocast web", "foliocast web --demo"))
@click.option(
    "--listen", type=AddressType(), default="127.0.0.1:0", help="Where to serve. By default, a free port on loopback."
)
@click.option("--no-open", is_flag=True, help="Only print the link, and open no browser.")
@click.option("--demo", is_flag=True, help="Show a throwaway account with a year of simulated history.")
def web(listen: Address, no_open: bool, demo: bool) -> None:
    """Show the portfolio live in a browser, and approve or halt orders there. Ctrl-C ends it."""
    settings = load_settings(logging.WARNING, throwaway=demo)
    from foliocast.commands.web import serve_page
    from foliocast.commands.web_demo import serve_demo

    serve = serve_demo if demo else serve_page
    serve_until_stopped(serve(settings, listen, opens_browser=not no_open))


@cli.command(epilog=example("foliocast doctor"))
def doctor() -> None:
    """Check settings, backend, token, NATS, worker, clocks and the rules for orders."""
    from foliocast.commands.doctor import examine
    from foliocast.settings.accounts_file import BadAccountsFile

    try:
        settings = load_settings(logging.ERROR)
    except BadAccountsFile as error:
        # If only a secret is missing, the other accounts can still be checked.
        with contextlib.suppress(Misconfigured, CommandFailed):
            run_to_the_end(examine(load_settings(logging.ERROR, allow_missing=True)))
        effect = "Until this is mended nothing starts. What is running goes on, as its log says."
        raise Misconfigured(f"{error}\n{effect}") from None
    run_to_the_end(examine(settings))


@cli.command(epilog=example("foliocast backup foliocast.zip"))
@click.argument("file", type=click.Path(dir_okay=False, path_type=Path))
def backup(file: Path) -> None:
    """Write the accounts and tokens in FOLIOCAST_HOME to FILE. The stack may be running."""
    from foliocast.commands.backup import backup

    backup(load_settings(with_accounts=False), file)


@cli.command(epilog=example("FOLIOCAST_HOME=new-home foliocast restore foliocast.zip"))
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
def restore(file: Path) -> None:
    """Put a backup into a FOLIOCAST_HOME that has no data."""
    from foliocast.commands.backup import restore

    restore(load_settings(with_accounts=False), file)


@cli.command(epilog=example("foliocast forget paper-002"))
@click.argument("account_id", metavar="ID", type=IdType())
@yes_option
def forget(account_id: str, yes: bool) -> None:
    """Remove a departed account's snapshot, events, history and alerts. Its rules and audit trail are kept."""
    from foliocast.commands.forget import forget

    forget(load_settings(logging.WARNING), account_id, ask=not yes)


@cli.command(epilog=example("SCHWAB_CALLBACK_URL=https://127.0.0.1:8182 foliocast login schwab"))
@click.argument("broker", type=click.Choice(BROKERS_WITH_LOGIN, case_sensitive=False))
def login(broker: str) -> None:
    """Log in to Schwab in a browser, and write SCHWAB_TOKEN_FILE."""
    from foliocast.commands.login import log_in

    log_in(load_settings(), broker)


@cli.command(epilog=example("foliocast record today.jsonl --since 2026-05-26T09:30-04:00"))
@click.argument("file", type=click.Path(dir_okay=False, writable=True, path_type=Path))
@click.option("--account", metavar="ID", help="Only this account.")
@since_option
def record(file: Path, account: str | None, since: When | None) -> None:
    """Write the stream's events to FILE, for `replay`, with the history's prices and cash."""
    if not file.absolute().parent.is_dir():
        raise click.BadParameter(f"There is no folder {file.parent}.", param_hint="FILE")
    settings = load_settings(logging.WARNING)
    from foliocast.commands.record import record

    run_to_the_end(record(settings, file, account, since))


@cli.command(epilog=example("foliocast replay today.jsonl --json"))
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--json", "as_json", is_flag=True, help="Print each snapshot as one line of JSON.")
@click.option("--each", is_flag=True, help="Print the snapshot after every event, not only the last.")
def replay(file: Path, as_json: bool, each: bool) -> None:
    """Play FILE through the real worker, on a throwaway stack."""
    settings = load_settings(logging.WARNING, throwaway=True)
    from foliocast.commands.replay import replay

    run_to_the_end(replay(settings, file, as_json=as_json, each=each))


@cli.command(
    epilog=example("""echo '{"type": "price.changed", "data": {"symbol": "SPY", "price": 500}}' | foliocast sandbox""")
)
@click.argument("file", required=False, type=click.Path(exists=True, dir_okay=False, path_type=Path))
def sandbox(file: Path | None) -> None:
    """Run a throwaway stack whose prices and clock are set by events.

    It plays FILE, if given, and prints the settings with which to attach. Each line on standard input is then an event,
    and is answered with a snapshot or an error. It ends when its input closes.
    """
    parent_id = os.getppid()  # before the slow imports, during which it may end
    settings = load_settings(logging.WARNING, throwaway=True)
    from foliocast.commands.sandbox import sandbox

    serve_until_stopped(sandbox(settings, file, parent_id))


def main() -> None:
    """Run a command. An error that we expect is one line, with status 2 for bad settings and 1 for the rest."""
    spare_the_collector()
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # a file's text may not fit the terminal's encoding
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
