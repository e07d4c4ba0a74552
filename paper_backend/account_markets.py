"""Which prices each account gets."""

import sqlite3

from cachetools import LRUCache

from paper_backend.prices import PriceSource
from paper_backend.repository.accounts import AccountRow
from paper_backend.repository.copies import CopyRepository
from paper_backend.simulated import SimulatedPrices

COPIES_KEPT = 64


class AccountMarkets:
    """Gives an account its version of the simulated market, with its anchors if it is a copy.

    Any other source is the same for every account.
    """

    def __init__(self, db: sqlite3.Connection, source: PriceSource) -> None:
        self._source = source
        self._copies = CopyRepository(db)
        self._anchored: LRUCache[str, PriceSource] = LRUCache(COPIES_KEPT)
        """By `books_id`, which changes whenever the anchors do."""

    def of(self, account: AccountRow) -> PriceSource:
        if not isinstance(self._source, SimulatedPrices):
            return self._source
        books_id = self._copies.books_id(account.account_id)
        if books_id is None:
            return self._source.for_market(account.market)
        if books_id not in self._anchored:
            self._anchored[books_id] = self._source.anchored(account.market, self._copies.anchors(account.account_id))
        return self._anchored[books_id]
