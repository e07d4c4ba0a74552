"""What `foliocast doctor` says of the rules for orders, and of halts."""

from backends.broker import Finding
from database.access import Database
from foliocast.settings import Settings
from foliocast.terminal import oversight_view
from portfolio.orders.oversight import Oversight
from schemas.rules.gate.wording import rules_text

NO_WORKER = (
    "Orders have rules, but no worker is known to use this database. Gateways still enforce them, but nobody is "
    "notified of an order that waits, and snapshots may not show it. Run `foliocast worker` with the same "
    "FOLIOCAST_DATABASE_URL."
)


async def check_rules(settings: Settings, database: Database, *, has_worker: bool) -> list[Finding]:
    """Raises `DatabaseUnavailable`."""
    oversight = Oversight(database, "foliocast doctor")
    lines = [f"Stored for {line}" for line in oversight_view.rule_lines(await oversight.rules())]
    for account in settings.accounts:
        if account.can_trade and account.orders.rules.any_set:
            lines.append(f"Set here for {account.label}: {rules_text(account.orders.rules)}.")
    findings = [Finding("ok", "rules", line) for line in lines or ["None. Orders have no limit and need no approval."]]
    if lines and not has_worker:
        findings.append(Finding("warn", "rules", NO_WORKER))
    for account in settings.accounts:
        if account.can_trade and account.orders.approve_in_client:
            findings.append(Finding("ok", "rules", f"An MCP client's prompt may approve orders in {account.label}."))
    return findings + [Finding("warn", "halt", line) for line in oversight_view.halt_lines(await oversight.halts())]
