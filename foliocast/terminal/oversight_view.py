"""Waiting orders, rules, halts and audit lines, as plain text and as the fields of their JSON."""

from collections.abc import Mapping

from msgspec.structs import asdict

from schemas.account_ref import AccountRef
from schemas.audit import AuditLine
from schemas.errors import printable
from schemas.gated_orders import GatedOrder
from schemas.order_rules import Halt, OrderRules
from schemas.rules.gate.wording import dollars, rules_text
from schemas.times import NewYorkTime, UtcTime

LONGEST_TEXT = 2000

Halts = Mapping[str | None, Halt | None]
"""By account id, and under None that of all accounts. An account has None if it was resumed alone."""


def order_text(account: AccountRef, order: GatedOrder) -> str:
    """What a person must know to approve it."""
    approval = order.approval
    assert approval is not None
    name = account.account_id if approval.account_name is None else f"{approval.account_name} ({account.account_id})"
    amount = "unknown" if approval.dollars is None else dollars(approval.dollars)
    rows = {
        "Order": order.trade_id,
        "Account": f"{name}, {'LIVE: real money' if approval.mode == 'live' else approval.mode}",
        "What": approval.text,
        "Value" if approval.reduces else "At risk": amount,
        "Waits until": _moment(order.lapses_at),
    }
    return "\n".join(f"{title:13}{printable(text, LONGEST_TEXT)}" for title, text in rows.items())


def order_fields(account: AccountRef, order: GatedOrder) -> dict[str, object]:
    approval = order.approval
    assert approval is not None
    return {
        "trade_id": order.trade_id,
        "account_id": account.account_id,
        "account_name": approval.account_name,
        "mode": approval.mode,
        "text": approval.text,
        "dollars": approval.dollars,
        "reduces": approval.reduces,
        "asked_at": approval.asked_at,
        "expires_at": order.lapses_at,
    }


def rule_lines(rules: Mapping[AccountRef, OrderRules]) -> list[str]:
    return [
        printable(f"{account.account_id}: {rules_text(stored)}.", LONGEST_TEXT) for account, stored in rules.items()
    ]


def cleared_text(account: AccountRef, rules: OrderRules) -> str:
    return (
        f"Cleared the rules of {printable(account.account_id)}: {printable(rules_text(rules), LONGEST_TEXT)}.\n"
        "A gateway whose own settings have rules keeps to those, and stores them again when it starts."
    )


def halt_lines(halts: Halts) -> list[str]:
    """Empty if nothing is halted."""
    general = halts.get(None)
    lines = []
    for account_id, halt in halts.items():
        who = "All accounts" if account_id is None else printable(account_id)
        if halt is None:
            lines.append(f"{who}: resumed, so it trades though the others are halted.")
        elif halt.level == "all" or (general is not None and general.level == "all"):
            lines.append(f"{who}: halted since {_moment(halt.since)}. No new order is sent.")
        else:
            lines.append(f"{who}: halted since {_moment(halt.since)}. Only orders that reduce a position are sent.")
    return lines


def restriction_fields(rules: Mapping[AccountRef, OrderRules], halts: Halts) -> dict[str, object]:
    return {
        "rules": [{"account_id": account.account_id, **asdict(stored)} for account, stored in rules.items()],
        "halts": [{"account_id": account_id, **halt._asdict()} for account_id, halt in halts.items() if halt],
        "resumed": [account_id for account_id, halt in halts.items() if halt is None],
    }


def audit_text(line: AuditLine) -> str:
    """One line, whose time is New York's."""
    columns = [
        NewYorkTime.of(line.time).isoformat(timespec="seconds"),
        line.account_id or "(all)",
        f"{line.action:14}",
        line.trade_id or "-",
        f"[{line.by}]",
        line.text,
    ]
    return "  ".join(printable(column, LONGEST_TEXT) for column in columns)


def _moment(time: UtcTime) -> str:
    return f"{NewYorkTime.of(time):%Y-%m-%d %H:%M} New York time"
