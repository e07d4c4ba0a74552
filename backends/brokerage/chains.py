"""Building an option chain from the contracts that a broker lists."""

from collections.abc import Iterable
from datetime import date
from decimal import Decimal

from schemas.errors import Failure
from schemas.instruments import OptionType
from schemas.market import Chain, ChainRequest, Contract, Expiration
from schemas.times import NewYorkTime


def chain_of(
    request: ChainRequest,
    contracts: Iterable[tuple[date, OptionType, Contract]],
    *,
    underlying_price: Decimal | None,
    as_of: NewYorkTime | None,
    listed: Iterable[date],
) -> Chain:
    """The asked-for or else the nearest expiration, cut to the strikes nearest the money."""
    rows = list(contracts)
    expiration = request.expiration or min((day for day, _, _ in rows), default=None)
    sides = [(option_type, contract) for day, option_type, contract in rows if day == expiration]
    if expiration is None or not sides:
        when = f" that expire on {expiration}. Leave `expiration` out to see the dates" if request.expiration else ""
        raise Failure("rejected", f"{request.symbol} has no options{when}.")
    strikes = sorted({contract.strike for _, contract in sides})
    centre = underlying_price or strikes[len(strikes) // 2]
    kept = set(sorted(strikes, key=lambda strike: abs(strike - centre))[: request.strike_count])
    calls, puts = (
        sorted((c for kind, c in sides if kind == wanted and c.strike in kept), key=lambda c: c.strike)
        for wanted in ("call", "put")
    )
    return Chain(
        symbol=request.symbol,
        underlying_price=underlying_price,
        as_of=as_of,
        expirations={expiration: Expiration(calls, puts)},
        available_expirations=None if request.expiration else sorted({*listed, *(day for day, _, _ in rows)}),
    )
