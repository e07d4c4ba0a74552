"""`foliocast history` and `foliocast trades`."""

import logging

import click

from foliocast.cli.arguments import SymbolsType, TimeType, account_option, example
from foliocast.cli.running import load_settings, run_to_the_end
from portfolio.history.requests import PerformanceRequest, TradesRequest
from schemas.rules.history.times import PERIODS, Period, When

_start = click.option("--start", type=TimeType(), help="From then: ISO 8601, a date, or a span back such as 2h.")
_end = click.option("--end", type=TimeType(), help="Until then. A date includes all of its day.")


@click.command(epilog=example("foliocast history --period ytd --benchmark SPY"))
@click.option("--period", type=click.Choice(PERIODS, case_sensitive=False), help="The default is 1m, a month.")
@_start
@_end
@click.option("--benchmark", type=SymbolsType(most=1), help="Compare with this stock or fund.")
@account_option
@click.option("--json", "as_json", is_flag=True, help="Print the answer of portfolio_history as it is.")
def history(
    period: Period | None,
    start: When | None,
    end: When | None,
    benchmark: list[str] | None,
    account: str | None,
    as_json: bool,
) -> None:
    """Show how the account did, and draw its equity."""
    if period and (start is not None or end is not None):
        raise click.UsageError("Give either --period, which ends now, or --start and --end.")
    settings = load_settings(logging.WARNING)
    from foliocast.commands.past import show_history

    request = PerformanceRequest(period, start, end, benchmark[0] if benchmark else None)
    run_to_the_end(show_history(settings, account, request, as_json=as_json))


@click.command(epilog=example("foliocast trades --start 2026-01-01 --csv > trades.csv"))
@click.option("--symbols", type=SymbolsType(most=1000), help="Only these and their options, separated by commas.")
@_start
@_end
@account_option
@click.option("--json", "as_json", is_flag=True, help="Print them all, as one page of list_trades.")
@click.option("--csv", "as_csv", is_flag=True, help="Print them all, for a spreadsheet.")
def trades(
    symbols: list[str] | None, start: When | None, end: When | None, account: str | None, as_json: bool, as_csv: bool
) -> None:
    """List the latest trades, with the profit that they realized."""
    if as_json and as_csv:
        raise click.UsageError("Give either --json or --csv.")
    settings = load_settings(logging.WARNING)
    from foliocast.commands.past import show_trades

    request = TradesRequest(tuple(symbols or ()), start, end)
    run_to_the_end(show_trades(settings, account, request, as_json=as_json, as_csv=as_csv))
