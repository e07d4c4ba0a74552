"""G3, G4 and G5: what every snapshot must be."""

from bisect import bisect_left
from itertools import pairwise

FIVE_CALLS = {"/account", "/positions", "/positions/options", "/trades/pending", "/history"}


def check_never_backwards(findings, written):
    for earlier, later in pairwise(written):
        step = earlier.built_at - later.built_at
        problem = f"it replaced a snapshot whose calls began {step:.3f} s later"
        findings.require("G3", "replacements", later.where, step <= 0, problem)


def check_whole(findings, account, orders, pictures):
    answered = [request for request in account.requests if request.status == 200 and request.path in FIVE_CALLS]
    for picture in pictures:
        problems = [*_invented(picture, orders), *_unanswered(picture, answered)]
        findings.judge("G4", "snapshots", picture.where, problems)


def _invented(picture, orders):
    if not picture.cash_states:
        yield f"the account never had the cash {picture.snapshot['account']['balance']}"
    if not picture.share_states or picture.snapshot["option_positions"]:
        yield "the account never had these positions"
    if picture.history_state is None:
        yield "these never were the account's newest trades"
    if not picture.pending.keys() <= orders.keys():
        yield "the account never had one of these pending trades"


def _unanswered(picture, answered):
    """One process must have had a reply to each of the five calls, between `built_at` and the snapshot's appearing."""
    paths = {}
    for request in answered[bisect_left(answered, picture.built_at, key=lambda request: request.sent_at) :]:
        if request.sent_at > picture.seen_at:
            break
        if request.answered_at <= picture.seen_at:
            paths.setdefault(request.sender, set()).add(request.path)
    if FIVE_CALLS not in paths.values():
        yield "the backend did not answer all of its five calls"


def check_not_torn(findings, ledger, pictures):
    for picture in pictures:
        if picture.freshness["verified"] and picture.is_real:
            findings.judge("G5", "verified snapshots", picture.where, _torn(picture, ledger))


def _torn(picture, ledger):
    fills = picture.history_state
    if fills not in picture.share_states:
        yield "its positions are not those after its newest trade"
    if not any(_is_one_moment(ledger, *state) for state in picture.cash_states if state[0] == fills):
        yield "its cash is not that after its newest trade"
    recent = picture.snapshot["recent_trades"]
    if picture.pending.keys() & {trade.get("order_id") or trade["trade_id"] for trade in recent}:
        yield "a trade is both pending and executed"


def _is_one_moment(ledger, fills, moves):
    """Whether the account can have had exactly that many fills and that many movements at once."""
    next_fill = ledger.traded_at[fills : fills + 1]
    if moves and next_fill and next_fill[0] < ledger.moved_at[moves - 1]:
        return False
    next_move = ledger.moved_by[moves : moves + 1]
    return not (fills and next_move and next_move[0] < ledger.traded_at[fills - 1])
