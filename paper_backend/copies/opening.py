"""The state in which a copy opens, at first and after each reset."""

import re
from collections.abc import Collection, Sequence
from decimal import Decimal
from typing import NamedTuple

from msgspec.structs import replace

from paper_backend.accounts import InitialState
from paper_backend.copies import starting_prices
from paper_backend.copies.original import as_cash, by_instrument, listed, named
from paper_backend.copies.starting_prices import LotsByKey, StartingPrices
from paper_backend.errors import RequestRefused
from paper_backend.order_checks import ONLY_REDUCING
from paper_backend.prices import PriceSource
from paper_backend.repository.copies import Copy, Lot, OpeningPrice, Original
from schemas.instruments import Instrument
from schemas.market import Price
from schemas.rules.assembly import total
from schemas.rules.buying_power import BuyingPower
from schemas.rules.holdings import Holding, cents, tidy, worth
from schemas.times import Clock

_VALUE_MISMATCH = re.compile(r"Line (\d+): the value of .* is not its quantity times its price\.")
"""A remark of the reader of exports."""


class Opening(NamedTuple):
    """A copy that is ready to be stored. Its equity is that of the moment `at`, so it must be opened as of then."""

    start: InitialState
    at: float
    remarks: list[str]


async def opening_of(
    original: Original, source: PriceSource, clock: Clock, file_remarks: Sequence[str] = ()
) -> Opening:
    """Its remarks begin with `file_remarks`, less those that one of its own repeats.

    Raises `RequestRefused` if no account can be made of it, and `Failure` if a broker cannot be asked.
    """
    now = clock()
    rows = by_instrument(original.lots)
    problems = {key: _why_not_held(key, _quantity(lots), source, now) for key, lots in rows.items()}
    wanted = {key: lots for key, lots in rows.items() if problems[key] is None and _quantity(lots)}
    if source.kind == "simulated":
        prices = starting_prices.simulated(wanted, original.underlying_prices, now)
    else:
        prices = await starting_prices.real(wanted, source, clock)

    cash = original.cash
    remarks = [remark for remark in file_remarks if not _is_repeated(remark, prices.revalued_lines)]
    held = {}
    for key, lots in rows.items():
        if key in prices.marks:
            held[key] = lots
        elif not _quantity(lots):
            remarks.append(f"{named(lots)} is held both long and short, which cancel out, and is left out.")
        else:
            value, remark = as_cash(lots, problems[key] or prices.why_unpriced)
            cash += value
            remarks.append(remark)

    start = _initial_state(original, cash, held, prices)
    if start.equity < 0:
        raise RequestRefused(
            f"The copy would owe {-start.equity:,} more than it holds. Open it with more cash, by --cash."
        )
    remarks += prices.remarks
    remarks += _remarks_on_costs(held)
    remarks += _remarks_on_equity(original, start.equity)
    remarks += _remarks_on_buying_power(start, prices)
    return Opening(start, prices.at, remarks)


def _is_repeated(file_remark: str, revalued_lines: Collection[int]) -> bool:
    mismatch = _VALUE_MISMATCH.fullmatch(file_remark)
    return mismatch is not None and int(mismatch[1]) in revalued_lines


def _quantity(lots: Sequence[Lot]) -> Decimal:
    return tidy(sum((lot.quantity for lot in lots), Decimal(0)))


def _why_not_held(key: Instrument, quantity: Decimal, source: PriceSource, now: float) -> str | None:
    if key.expiration and source.expires_at(key.expiration) <= now:
        return "has expired"
    if quantity == int(quantity):
        return None
    if key.is_option:
        return "has a fraction of a contract"
    if quantity < 0:
        return "is short by a fraction of a share"
    return None


def _initial_state(original: Original, cash: Decimal, held: LotsByKey, prices: StartingPrices) -> InitialState:
    holdings = []
    opening_prices = []
    for key, lots in held.items():
        mark = prices.marks[key]
        holding = _holding(prices.spellings.get(key, lots[0].instrument), lots, mark)
        holdings.append(holding)
        opening_prices.append(OpeningPrice(key, mark, worth(key, holding.quantity, mark)))
    equity = cash + sum(each.value for each in opening_prices)
    kept = replace(original, lots=[_with_first_value(lot, prices) for lot in original.lots])
    return InitialState(
        balance=cash,
        starting_balance=equity,
        equity=equity,
        holdings=holdings,
        copy=Copy(kept, prices.anchors, opening_prices),
        known_prices=prices.known_prices,
    )


def _holding(instrument: Instrument, lots: Sequence[Lot], mark: Decimal) -> Holding:
    """Where some rows are long and others short, what is left has the average price of the larger side."""
    quantity = _quantity(lots)
    side = [lot for lot in lots if lot.quantity * quantity > 0]
    cost = sum(lot.quantity * mark * instrument.multiplier if lot.cost is None else lot.cost for lot in side)
    return Holding.at_exact_cost(instrument, quantity, cost * quantity / _quantity(side))


def _with_first_value(lot: Lot, prices: StartingPrices) -> Lot:
    """A reset needs a value for an option that has expired since. If the file has none, its first value serves."""
    mark = prices.marks.get(lot.instrument.key)
    if lot.value is not None or lot.first_value is not None or mark is None:
        return lot
    return replace(lot, first_value=worth(lot.instrument, lot.quantity, mark))


def _remarks_on_costs(held: LotsByKey) -> list[str]:
    without_cost = [named([lot]) for lots in held.values() for lot in lots if lot.cost is None]
    if not without_cost:
        return []
    return [f"With no cost in the file, these have their starting price as their cost: {listed(without_cost)}."]


def _remarks_on_equity(original: Original, equity: Decimal) -> list[str]:
    values = [None if lot.value is None else cents(lot.value) for lot in original.lots]
    in_file = total([original.cash, *values])
    if in_file is None or equity == in_file:
        return []
    return [f"The copy is worth {equity:,}. At the file's values it would be worth {in_file:,}."]


def _remarks_on_buying_power(start: InitialState, prices: StartingPrices) -> list[str]:
    marks = {key: Price(bid=None, ask=None, mark=mark) for key, mark in prices.marks.items()}
    power = BuyingPower(start.balance, start.holdings, [], marks)
    if power.available is None:
        return [f"The buying power is unknown, because {power.unknown_because}. {ONLY_REDUCING}"]
    if power.available < 0:
        return [
            f"The buying power is {power.available:,}, because a paper account cannot borrow. {ONLY_REDUCING} "
            "A sale or `foliocast account deposit` raises it."
        ]
    return []
