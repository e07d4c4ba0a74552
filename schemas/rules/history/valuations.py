"""A backend's valuation of a past moment, in the shape of a snapshot."""

from msgspec.structs import replace

from schemas.activity import Valuation
from schemas.rules.assembly import AccountReplies, RecentTrades, as_verified, assemble
from schemas.snapshot import Snapshot
from schemas.times import NewYorkTime

LASTING_WARNINGS = ("simulated_prices", "delayed_prices")
"""Those that hold for all of an account's figures, past ones too."""


def as_snapshot(valuation: Valuation, template: Snapshot) -> Snapshot | None:
    """None if it has only an equity. `template` is any snapshot of the account."""
    if valuation.cash is None:
        return None
    account = replace(
        template.account,
        balance=valuation.cash,
        starting_balance=None,
        buying_power=None,
        as_of=NewYorkTime.of(valuation.at),
    )
    replies = AccountReplies(
        account=account,
        stocks=list(valuation.stock_positions),
        options=list(valuation.option_positions),
        pending=[],
        warnings=[warning for warning in template.summary.warnings if warning.code in LASTING_WARNINGS],
    )
    return as_verified(assemble(replies, RecentTrades([]), began=valuation.at, ttl=0, event=None))
