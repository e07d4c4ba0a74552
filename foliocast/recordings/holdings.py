"""A snapshot's positions as a replay can hold them. A replay values everything by its quantity times its price."""

from decimal import Decimal

from schemas.errors import CommandFailed, printable
from schemas.instruments import Instrument
from schemas.rules.holdings import CENT, PRICE_STEP, Holding, merged, tidy, worth
from schemas.rules.what_if.position_kinds import price_per_share
from schemas.snapshot import Position, Snapshot
from schemas.symbols import is_bond

_QUANTITY_DECIMALS = 9
_MOST_PRICE_DECIMALS = 15


def holdings_of(snapshot: Snapshot) -> dict[Instrument, Holding]:
    """By key. Several lots of one instrument are added up. Raises `CommandFailed` if a position's size is unknown."""
    lots = []
    for position in snapshot.positions:
        instrument = Instrument.of(position)
        quantity = position.quantity
        if quantity is None:
            raise CommandFailed(
                printable(f"The backend does not say how much {instrument} is held, so it cannot be recorded.")
            )
        if _has_another_unit(snapshot, position):
            quantity = _quantity_at_its_price(position)
        lots.append(Holding.at_exact_cost(instrument, quantity, _cost(position, quantity)))
    return merged(lots)


def held_in_other_units(snapshot: Snapshot) -> set[Instrument]:
    """The keys of the holdings whose quantity in a replay is not the backend's."""
    return {Instrument.of(position).key for position in snapshot.positions if _has_another_unit(snapshot, position)}


def average_price(holding: Holding) -> Decimal:
    """With more decimals than `avg_price` where those are needed to give the cost to the cent."""
    price = holding.avg_price or Decimal(0)
    exact = holding.exact_cost / holding.quantity / holding.instrument.multiplier
    for decimals in range(5, _MOST_PRICE_DECIMALS):
        if worth(holding.instrument, holding.quantity, price) == holding.cost:
            break
        price = round(exact, decimals)
    return abs(price)


def _has_another_unit(snapshot: Snapshot, position: Position) -> bool:
    """Whether its value may not be its quantity times its price, as with a bond or an adjusted option."""
    if price_per_share(position) is not None:
        return False
    has_both_figures = position.current_price is not None and position.market_value is not None
    # Without both, only a broker's row that is not a bond's can be taken for shares.
    return has_both_figures or snapshot.is_from_a_file or is_bond(position.symbol)


def _quantity_at_its_price(position: Position) -> Decimal:
    """So a bond, which is priced per 100 of face value, is counted in hundreds."""
    instrument = Instrument.of(position)
    if not position.current_price or position.market_value is None:
        raise CommandFailed(printable(f"The backend gives no price for {instrument}, so it cannot be recorded."))
    return tidy(round(position.market_value / position.current_price / instrument.multiplier, _QUANTITY_DECIMALS))


def _cost(position: Position, quantity: Decimal) -> Decimal:
    """`avg_price` has four decimals, which are too few for many shares. The value less the gain has the rest."""
    shares = quantity * Instrument.of(position).multiplier
    rounded = shares * (position.avg_price or position.current_price or 0)
    if position.avg_price is None or position.market_value is None or position.unrealized_pl is None:
        return rounded
    exact = position.market_value - position.unrealized_pl
    difference = abs(exact - shares * position.avg_price)
    return exact if CENT / 2 <= difference <= abs(shares) * PRICE_STEP / 2 + CENT else rounded
