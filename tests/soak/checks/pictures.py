"""A snapshot from the bucket or from a read, matched against the ledger."""

from tests.soak.checks.findings import clock, place
from tests.soak.checks.ledger import quantities, terms
from tests.soak.record import exact, seconds

RECENT_TRADES = 20


class Picture:
    """A snapshot that existed at `seen_at`, and the states of the ledger that each of its parts could be from.

    `call` is the read that it answered, if it is not from the bucket.
    """

    def __init__(self, snapshot, ledger, where, seen_at, call=None):
        self.snapshot = snapshot
        self.where = where
        self.seen_at = seen_at
        self.call = call
        self.freshness = snapshot["freshness"]
        self.built_at = seconds(self.freshness["built_at"])
        self.pending = {row["trade_id"]: row for row in snapshot["pending_trades"]}
        self.cash_states = ledger.states_with_cash(snapshot["account"]["balance"], seen_at)
        self.share_states = ledger.fills_with_shares(quantities(snapshot["stock_positions"]), seen_at)
        self.history_state = _history_state(snapshot["recent_trades"], ledger, seen_at)

    @property
    def is_real(self):
        """Whether each part is one that the account has had."""
        return bool(self.cash_states and self.share_states) and self.history_state is not None

    @property
    def fills(self):
        """How many fills every part shows."""
        return min(max(self.cash_states)[0], max(self.share_states), self.history_state)

    @property
    def moves(self):
        return max(moves for _, moves in self.cash_states)


def _history_state(recent, ledger, seen_at):
    """After how many fills these were the newest trades. None if they never were."""
    fills = ledger.number.get(recent[0]["trade_id"], 0) if recent else 0
    newest = ledger.trades[:fills][::-1][:RECENT_TRADES]
    if list(map(terms, recent)) == list(map(terms, newest)) and fills <= ledger.possibly_by(seen_at)[0]:
        return fills
    return None


def of_bucket(account, ledger):
    """In the order in which they were stored."""
    return [
        Picture(exact(write.text), ledger, f"{account.id}, the bucket at {clock(write.stored_at)}", write.stored_at)
        for write in sorted(account.writes, key=lambda write: (write.revision, write.stored_at))
    ]


def of_reads(account, ledger):
    reads = [(call, call.answer) for call in account.calls if call.tool == "portfolio_status"]
    return [
        Picture(answer, ledger, place(account, call), call.ended, call) for call, answer in reads if "account" in answer
    ]
