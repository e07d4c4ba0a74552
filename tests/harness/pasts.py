"""Reading a backend's past as the history does."""

from schemas.instruments import Instrument, signed


class Past:
    """All that a backend has told, by id."""

    def __init__(self, backend, stand_in):
        self.backend = backend
        self.cursor = None
        self.opened_at = None
        self._stand_in = stand_in
        self._fills = {}
        self._movements = {}

    @property
    def fills(self):
        return sorted(self._fills.values(), key=lambda fill: (fill.trade.executed_at, fill.trade.symbol))

    @property
    def movements(self):
        return sorted(self._movements.values(), key=lambda movement: movement.moved_at)

    @property
    def cash(self):
        return sum(map(cash_of, self.fills)) + sum(movement.cash for movement in self.movements)

    async def read_page(self):
        """Whether more follow."""
        sent = len(self._stand_in.requests)
        page = await self.backend.activity(self.cursor)
        assert len(self._stand_in.requests) - sent <= self.backend.page_cost
        for times in [f.trade.executed_at for f in page.fills], [m.moved_at for m in page.movements]:
            assert times == sorted(times)
        self._fills |= {fill.trade.trade_id: fill for fill in page.fills}
        self._movements |= {movement.movement_id: movement for movement in page.movements}
        self.cursor = page.cursor
        self.opened_at = page.opened_at
        return page.more

    async def catch_up(self):
        """The number of requests that it took."""
        await self.backend.identify()
        sent = len(self._stand_in.requests)
        for _ in range(200):
            if not await self.read_page():
                return len(self._stand_in.requests) - sent
        raise AssertionError("the pages do not end")

    def trades(self):
        """Each fill's symbol, change in quantity, price and cash."""
        return [
            (str(Instrument.of(f.trade)), signed(f.trade.side, f.trade.quantity), f.trade.price, cash_of(f))
            for f in self.fills
        ]

    def moves(self):
        return [(m.kind, m.cash, m.transferred, m.symbols) for m in self.movements]


def cash_of(fill):
    trade = fill.trade
    if fill.cash is None:
        return -signed(trade.side, trade.quantity) * trade.price * Instrument.of(trade).multiplier
    return fill.cash
