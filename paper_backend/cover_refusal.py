"""What an agent is told when its order would leave a written call with nothing to cover it."""

from decimal import Decimal

from schemas.instruments import Instrument
from schemas.rules.buying_power import BuyingPower
from schemas.rules.holdings import tidy
from schemas.rules.order_terms import LegTerms, OrderTerms

RAISE_CASH = "sell something else, have a person run `foliocast account deposit`, or wait for the expiry"
"""The ways out for an account that cannot pay to close a written option."""

_MAX_NAMED_ORDERS = 2


def cover_refusal(order: OrderTerms, power: BuyingPower) -> str:
    """What was refused, how much would pass, what the account has, and what to do."""
    writes = any(leg.opens and _sells_cover(leg) for leg in order.legs)
    if order.is_spread:
        refusal = "This spread would leave a written call uncovered, and its risk has no limit."
    elif writes:
        most = tidy(power.most_to_sell(order.legs[0]))
        refusal = f"Cannot write {order}: there is cover for {most:f}, and an uncovered call's risk has no limit."
    else:
        most = tidy(power.most_to_sell(order.legs[0]))
        refusal = (
            f"Cannot sell {order}: {most:f} {'is' if most == 1 else 'are'} free. "
            "The rest covers a written call, whose risk would then have no limit."
        )
    stock = Instrument(order.underlying)
    held = power.held(order.underlying)
    calls = [quantity for instrument, quantity in held.items() if instrument.option_type == "call"]
    long_calls = sum(quantity for quantity in calls if quantity > 0)
    written_calls = -sum(quantity for quantity in calls if quantity < 0)
    sentences = [
        refusal,
        f"Shares held: {held.get(stock, Decimal(0)):f}. Long calls: {long_calls}. Written calls: {written_calls}.",
        *_pending_claims(order, power),
    ]
    if writes:
        sentences.append("Each call needs 100 shares that are held, or a long call that expires no sooner.")
    elif written_calls:
        sentences.append(f"To sell more, buy the call back first. Without the cash for that, {RAISE_CASH}.")
    return " ".join(sentences)


def _sells_cover(leg: LegTerms) -> bool:
    """Whether it uses up cover: it sells shares or a long call, or writes a call."""
    if leg.instrument.is_option:
        return leg.side == "sell" and leg.instrument.option_type == "call"
    return leg.side == "sell" and not leg.opens


def _pending_claims(order: OrderTerms, power: BuyingPower) -> list[str]:
    """A sentence that names the open orders which take cover, if there are any."""
    claims = []
    for other in power.orders:
        legs = [leg for leg in other.legs if leg.instrument.option_type != "put"]
        if other.underlying == order.underlying and any(map(_sells_cover, legs)):
            taken = -sum(leg.change for leg in legs)
            if taken > 0:
                unit = "calls" if legs[0].instrument.is_option else "shares"
                claims.append(f"{other.order_id} ({unit}: {taken:f})")
    if not claims:
        return []
    names = ", ".join(claims[:_MAX_NAMED_ORDERS])
    if len(claims) > _MAX_NAMED_ORDERS:
        names += f" and {len(claims) - _MAX_NAMED_ORDERS} more"
    return [f"Pending sales reserve cover until cancelled: {names}."]
