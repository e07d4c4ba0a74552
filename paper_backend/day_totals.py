"""What each account's trades of today add up to, kept between requests so that a read need not load them all."""

from collections.abc import Iterable, Mapping
from decimal import Decimal
from typing import NamedTuple

from cachetools import LRUCache

from paper_backend.ledger import Ledger
from paper_backend.repository.trades import TradeRow
from schemas.instruments import Instrument
from schemas.times import UtcTime

MAX_ACCOUNTS = 10_000


class NetTrades(NamedTuple):
    """What the trades in one instrument have added to the quantity held, and to the cash."""

    instrument: Instrument
    """As the first of them spelled it."""
    change: Decimal = Decimal(0)
    cash_flow: Decimal = Decimal(0)


class _Entry(NamedTuple):
    day_began: float
    last_trade_id: str
    """The account's newest executed trade when `totals` were made."""
    totals: Mapping[Instrument, NetTrades]


class DayTotals:
    """A cache that is never out of date: each use adds the trades that any process has executed since the last."""

    def __init__(self) -> None:
        self._entries: LRUCache[str, _Entry] = LRUCache(MAX_ACCOUNTS)

    def of(self, ledger: Ledger, day_began: float) -> Mapping[Instrument, NetTrades]:
        """By the instrument's key. Call it inside a transaction."""
        newest = ledger.executed(limit=1)
        if not newest:
            return {}
        entry = self._entries.get(ledger.account_id)
        # The entry's last trade is gone if the account has been reset.
        if entry is None or entry.day_began != day_began or ledger.trade(entry.last_trade_id) is None:
            totals = _added({}, ledger.executed_since(day_began), day_began)
        else:
            totals = _added(entry.totals, ledger.executed_after(entry.last_trade_id), day_began)
        self._entries[ledger.account_id] = _Entry(day_began, newest[0].ticket.trade_id, totals)
        return totals


def _added(
    totals: Mapping[Instrument, NetTrades], trades: Iterable[TradeRow], day_began: float
) -> dict[Instrument, NetTrades]:
    """A new mapping, because a request that is waiting for prices may still hold the old one."""
    result = dict(totals)
    start = UtcTime.at(day_began)
    for trade in trades:
        if trade.executed_at is not None and trade.executed_at >= start:
            ticket = trade.ticket
            key = ticket.instrument.key
            net = result.get(key, NetTrades(ticket.instrument))
            result[key] = NetTrades(net.instrument, net.change + ticket.change, net.cash_flow + ticket.cash_flow)
    return result
