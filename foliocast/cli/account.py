"""`foliocast account` and its commands."""

from datetime import datetime
from decimal import Decimal
from pathlib import Path

import click

from foliocast.cli.arguments import AmountType, example, yes_option
from foliocast.cli.running import load_settings

# Without this, click would report a negative amount as an unknown option.
_TAKES_AMOUNT = {"ignore_unknown_options": True}


@click.group(epilog=example("foliocast account list"))
def account() -> None:
    """Open, list, fund, choose, reset and delete the paper accounts in FOLIOCAST_HOME, and renew their tokens."""


@account.command("new", epilog=example("foliocast account new --cash 25,000"))
@click.option(
    "--cash", type=AmountType(may_be_zero=True), help="Its opening cash. The default is 100,000, or the file's."
)
@click.option(
    "--from",
    "path",
    type=click.Path(readable=False, path_type=Path),
    metavar="FILE",
    help="A broker's positions export, whose holdings and cash it copies.",
)
@click.option("--holdings-account", "part", metavar="NAME", help="Which account to copy, of a file that has several.")
@click.option("--json", "as_json", is_flag=True, help="Print account_id and token as JSON.")
def account_new(cash: Decimal | None, path: Path | None, part: str | None, as_json: bool) -> None:
    """Open a paper account, and print its token once."""
    from foliocast.commands.account import new, new_copy

    if path is not None:
        new_copy(load_settings(), path.expanduser(), part=part, cash=cash, as_json=as_json)
    elif part is not None:
        raise click.UsageError("--holdings-account picks an account of a file, so it needs --from FILE.")
    else:
        new(load_settings(), cash, as_json=as_json)


@account.command("list", epilog=example("foliocast account list"))
def account_list() -> None:
    """List the paper accounts."""
    from foliocast.commands.account import show_all

    show_all(load_settings())


@account.command("deposit", context_settings=_TAKES_AMOUNT, epilog=example("foliocast account deposit paper-001 500"))
@click.argument("account", metavar="ID")
@click.argument("amount", type=AmountType())
def account_deposit(account: str, amount: Decimal) -> None:
    """Add cash to a paper account. It does not count as profit."""
    from foliocast.commands.transfer import deposit

    deposit(load_settings(), account, amount)


@account.command(
    "withdraw", context_settings=_TAKES_AMOUNT, epilog=example("foliocast account withdraw paper-001 1,250.50")
)
@click.argument("account", metavar="ID")
@click.argument("amount", type=AmountType())
def account_withdraw(account: str, amount: Decimal) -> None:
    """Take cash out of a paper account, up to its buying power. It does not count as a loss."""
    from foliocast.commands.transfer import withdraw

    withdraw(load_settings(), account, amount)


@account.command("split", epilog=example("foliocast account split paper-001 NVDA 10:1"))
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

    split(load_settings(), account, symbol, ratio, ex_date.date() if ex_date else None)


@account.command("use", epilog=example("foliocast account use paper-002"))
@click.argument("account", metavar="ID")
def account_use(account: str) -> None:
    """Make it the account that a gateway with no settings trades on."""
    from foliocast.commands.account import use

    use(load_settings(), account)


@account.command("rotate", epilog=example("foliocast account rotate paper-001 --json"))
@click.argument("account", metavar="ID")
@click.option("--json", "as_json", is_flag=True, help="Print account_id and token as JSON.")
def account_rotate(account: str, as_json: bool) -> None:
    """Give an account a new token, which ends its old ones."""
    from foliocast.commands.account import rotate

    rotate(load_settings(), account, as_json=as_json)


@account.command("reset", epilog=example("foliocast account reset paper-001"))
@click.argument("account", required=False)
@yes_option
def account_reset(account: str | None, yes: bool) -> None:
    """Erase an account's positions, orders and history, and restore its opening cash, or what it copied."""
    from foliocast.commands.account import reset

    reset(load_settings(), account, ask=not yes)


@account.command("delete", epilog=example("foliocast account delete paper-002"))
@click.argument("account", metavar="ID")
@yes_option
def account_delete(account: str, yes: bool) -> None:
    """Delete a paper account for good, and end its tokens."""
    from foliocast.commands.account import delete

    delete(load_settings(), account, ask=not yes)
