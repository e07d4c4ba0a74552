"""The commands with which a person oversees orders: approvals, halts, rules and the audit trail."""

import logging
import os
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

import click

from foliocast.cli.arguments import IdType, example, since_option, yes_option
from foliocast.cli.running import run_to_the_end
from schemas.rules.history.times import When

if TYPE_CHECKING:
    from foliocast.commands.oversight_access import OversightSettings

_trade_id = click.argument("trade_id", type=IdType())


def _account(purpose: str) -> Callable[[Any], Any]:
    return click.option("--account", type=IdType(), help=f"{purpose} An id, or a name in FOLIOCAST_CONFIG.")


def _load_settings() -> "OversightSettings":
    from foliocast.commands.oversight_access import read_oversight_settings
    from foliocast.process import logs

    settings = read_oversight_settings(os.environ)
    logs.configure(as_json=settings.json_logs, level=logging.WARNING)
    return settings


@click.command(epilog=example("foliocast approvals"))
@click.option("--json", "as_json", is_flag=True, help="Print them as JSON.")
def approvals(as_json: bool) -> None:
    """List the orders that wait for a person's approval."""
    from foliocast.commands.approvals import show_waiting

    run_to_the_end(show_waiting(_load_settings(), as_json=as_json))


@click.command(epilog=example("foliocast approve TRADE_ID"))
@_trade_id
@yes_option
@_account("Whose order, if several accounts have one of that id.")
def approve(trade_id: str, yes: bool, account: str | None) -> None:
    """Show an order that waits, and approve it.

    The agent then has 15 minutes to confirm it again.
    """
    from foliocast.commands.approvals import approve

    run_to_the_end(approve(_load_settings(), trade_id, account, ask=not yes))


@click.command(epilog=example("foliocast reject TRADE_ID"))
@_trade_id
@_account("Whose order, if several accounts have one of that id.")
def reject(trade_id: str, account: str | None) -> None:
    """Refuse an order that waits, or is approved and not yet sent."""
    from foliocast.commands.approvals import reject

    run_to_the_end(reject(_load_settings(), trade_id, account))


@click.command(epilog=example("foliocast halt", "foliocast halt --reducing --account paper-001"))
@click.option("--reducing", is_flag=True, help="Still allow the orders that reduce a position.")
@_account("Only this account.")
def halt(reducing: bool, account: str | None) -> None:
    """Stop new orders, at every gateway that uses the database.

    Working orders stay open, and cancels always pass.
    """
    from foliocast.commands.restrictions import halt

    run_to_the_end(halt(_load_settings(), "reducing" if reducing else "all", account))


@click.command(epilog=example("foliocast resume"))
@_account("Only this account.")
def resume(account: str | None) -> None:
    """Lift every halt, or let one account trade again."""
    from foliocast.commands.restrictions import resume

    run_to_the_end(resume(_load_settings(), account))


@click.command(epilog=example("foliocast rules", "foliocast rules --clear --account paper-001"))
@click.option("--json", "as_json", is_flag=True, help="Print them as JSON.")
@click.option("--clear", is_flag=True, help="First remove the stored rules of --account. Halts stay.")
@_account("Only this account.")
def rules(as_json: bool, clear: bool, account: str | None) -> None:
    """Show the stored rules for orders, and the halts."""
    if clear and account is None:
        raise click.UsageError("--clear needs --account. `foliocast rules` lists the accounts that have rules.")
    from foliocast.commands.restrictions import show_rules

    run_to_the_end(show_rules(_load_settings(), account, clear=clear, as_json=as_json))


@click.command(epilog=example("foliocast audit --since 1d"))
@click.option("--json", "as_json", is_flag=True, help="Print each line as one JSON object.")
@since_option
def audit(as_json: bool, since: When | None) -> None:
    """List each plan, refusal, approval, order and halt, oldest first."""
    from foliocast.commands.audit import show_audit

    run_to_the_end(show_audit(_load_settings(), since, as_json=as_json))


COMMANDS = (approvals, approve, reject, halt, resume, rules, audit)
