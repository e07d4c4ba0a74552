"""Building an option chain from the contracts that a broker lists."""

from collections.abc import Iterable, Sequence
from datetime import date
from decimal import Decimal
from typing import NamedTuple

from schemas.errors import Failure
from schemas.instruments import OptionType
from schemas.market import Chain, ChainRequest, Contract, Expiration
from schemas.times import NewYorkTime


class ChainEntry(NamedTuple):
    """A contract, and where in a chain it belongs."""

    expiration: date
    option_type: OptionType
    contract: Contract


def build_chain(
    request: ChainRequest,
    entries: Sequence[ChainEntry],
    *,
    underlying_price: Decimal | None,
    as_of: NewYorkTime | None,
    listed_expirations: Iterable[date],
) -> Chain:
    """The chain of the requested expiration, or else of the nearest, cut to the strikes nearest the money."""
    expirations = {entry.expiration for entry in entries}
    expiration = request.expiration or min(expirations, default=None)
    if expiration is None or expiration not in expirations:
        raise _no_options(request)

    expiring = [entry for entry in entries if entry.expiration == expiration]
    strikes = _nearest_strikes(expiring, underlying_price, request.strike_count)
    kept = [entry for entry in expiring if entry.contract.strike in strikes]
    kept.sort(key=lambda entry: entry.contract.strike)
    calls = [entry.contract for entry in kept if entry.option_type == "call"]
    puts = [entry.contract for entry in kept if entry.option_type == "put"]
    return Chain(
        symbol=request.symbol,
        underlying_price=underlying_price,
        as_of=as_of,
        expirations={expiration: Expiration(calls, puts)},
        available_expirations=None if request.expiration else sorted({*listed_expirations, *expirations}),
    )


def _nearest_strikes(entries: Iterable[ChainEntry], underlying_price: Decimal | None, count: int) -> set[Decimal]:
    """The `count` strikes nearest the underlying's price, or nearest the middle strike if that price is unknown."""
    strikes = sorted({entry.contract.strike for entry in entries})
    centre = underlying_price or strikes[len(strikes) // 2]
    strikes.sort(key=lambda strike: abs(strike - centre))
    return set(strikes[:count])


def _no_options(request: ChainRequest) -> Failure:
    if request.expiration is None:
        return Failure("rejected", f"{request.symbol} has no options.")
    return Failure(
        "rejected",
        f"{request.symbol} has no options that expire on {request.expiration}. "
        "Leave `expiration` out to see the dates.",
    )
