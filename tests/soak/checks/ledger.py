"""Every state that an account has had, worked out from the backend's own list of fills and movements of cash."""

from bisect import bisect_left, bisect_right
from collections import defaultdict
from decimal import Decimal
from itertools import accumulate

from tests.soak.record import exact, seconds

TRADE_FIELDS = ("trade_id", "symbol", "side", "quantity", "price", "executed_at")


def terms(trade):
    return tuple(trade[field] for field in TRADE_FIELDS)


def quantities(positions):
    return {position["symbol"]: position["quantity"] for position in positions}


class Ledger:
    """A state is a number of fills and a number of movements. Lists that are named `after` have one item for each."""

    def __init__(self, account):
        pages = [exact(page) for page in account.ending.activity]
        fills = [fill for page in pages for fill in page["fills"]]
        self.trades = [fill["trade"] for fill in fills]
        self.traded_at = [seconds(trade["executed_at"]) for trade in self.trades]
        self.number = {trade["trade_id"]: number for number, trade in enumerate(self.trades, 1)}
        self.cash_flows = [_cash_flow(fill) for fill in fills]
        self.cash_after = list(accumulate(self.cash_flows, initial=account.opening_cash))
        self.shares_after = list(accumulate(self.trades, _with_trade, initial={}))

        movements = [movement for page in pages for movement in page["movements"]]
        self.amounts = [movement["cash"] for movement in movements]
        self.deposits_after = list(accumulate(self.amounts, initial=Decimal(0)))
        self.moved_at = [seconds(movement["moved_at"]) for movement in movements]
        # A command dates its movement before it commits it, so only the command's end shows that it is in.
        self.moved_by = [_end_of_command(account, at) for at in self.moved_at]

        self._by_cash = defaultdict(list)
        self._by_shares = defaultdict(list)
        for fills, cash in enumerate(self.cash_after):
            self._by_shares[frozenset(self.shares_after[fills].items())].append(fills)
            for moves, deposits in enumerate(self.deposits_after):
                self._by_cash[cash + deposits].append((fills, moves))

    def surely_before(self, at):
        """The least state that a request which was sent at that time can have seen."""
        return bisect_left(self.traded_at, at), bisect_left(self.moved_by, at)

    def possibly_by(self, at):
        """The latest state that can have been seen by then."""
        return bisect_right(self.traded_at, at), bisect_right(self.moved_at, at)

    def states_with_cash(self, cash, by):
        most_fills, most_moves = self.possibly_by(by)
        states = self._by_cash.get(cash, ())
        return [(fills, moves) for fills, moves in states if fills <= most_fills and moves <= most_moves]

    def fills_with_shares(self, shares, by):
        most_fills, _ = self.possibly_by(by)
        return [fills for fills in self._by_shares.get(frozenset(shares.items()), ()) if fills <= most_fills]

    def value_after(self, fills):
        """Of the shares, each at the price of its last trade."""
        prices = {trade["symbol"]: trade["price"] for trade in self.trades[:fills]}
        return sum(quantity * prices[symbol] for symbol, quantity in self.shares_after[fills].items())


def _cash_flow(fill):
    trade = fill["trade"]
    sign = -1 if trade["side"] == "buy" else 1
    return fill.get("cash", sign * trade["quantity"] * trade["price"])


def _with_trade(shares, trade):
    sign = 1 if trade["side"] == "buy" else -1
    shares = shares | {trade["symbol"]: shares.get(trade["symbol"], 0) + sign * trade["quantity"]}
    return {symbol: quantity for symbol, quantity in shares.items() if quantity}


def _end_of_command(account, at):
    transfers = [command for command in account.commands if command.action in ("deposit", "withdraw")]
    return next((command.ended for command in transfers if command.began <= at <= command.ended), at)
