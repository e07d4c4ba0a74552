"""An order as the body that Schwab takes, to preview it or to place it."""

import re
from datetime import date, timedelta
from typing import Any

from backends.brokerage import calendar, occ
from backends.brokerage.order_checks import check_ratios, check_ticks, intent, is_fractional, unsupported, written
from backends.schwab.symbols import spellings
from schemas.broker_orders import BrokerOrder
from schemas.instruments import Instrument
from schemas.orders import Order
from schemas.rules.order_terms import LegTerms
from schemas.symbols import symbol_key

_DURATIONS = {"day": "DAY", "gtc": "GOOD_TILL_CANCEL"}
_STOCK_INSTRUCTIONS = {
    "buy_to_open": "BUY",
    "sell_to_close": "SELL",
    "sell_to_open": "SELL_SHORT",
    "buy_to_close": "BUY_TO_COVER",
}
_TICKER = re.compile("[A-Z][A-Z0-9]{0,4}(/[A-Z]{1,4})?")
_COIN_OR_MUTUAL_FUND = re.compile(".*/(USD|USDT|USDC|BTC)|[A-Z]{4}X")
_INDICES_WITH_ONE_ROOT = ("XSP", "OEX", "XEO", "XND", "MRUT")
_WEEKLY_ROOTS = {"SPX": "SPXW", "NDX": "NDXP", "RUT": "RUTW"}
"""On the monthly expiration these indices also have options under their own name, which settle in the morning."""
_FRIDAY = 4


def order_body(order: BrokerOrder) -> dict[str, Any]:
    """Raises `unsupported` for an order that Schwab does not offer, and `rejected` for one that it always refuses."""
    terms = order.order
    if is_fractional(order):
        raise unsupported("Schwab's API trades only whole shares, and takes no `amount`. Give a whole `quantity`.")
    legs = [_leg(leg) for leg in order.legs]
    check_ratios(order)
    check_ticks(order)
    body: dict[str, Any] = {
        "orderStrategyType": "SINGLE",
        "session": "NORMAL",
        "duration": _DURATIONS[terms.time_in_force],
        "orderType": _order_type(terms),
        "orderLegCollection": legs,
    }
    if terms.legs:
        assert terms.quantity is not None
        body["quantity"] = int(terms.quantity)
        body["complexOrderStrategyType"] = "VERTICAL" if _is_vertical(order) else "CUSTOM"
    if terms.limit_price is not None:
        body["price"] = written(terms.limit_price)
    if terms.stop_price is not None:
        body["stopPrice"] = written(terms.stop_price)
    return body


def _order_type(terms: Order) -> str:
    if terms.legs and terms.order_type == "limit":
        return "NET_DEBIT" if terms.side == "buy" else "NET_CREDIT"
    return terms.order_type.upper()


def _is_vertical(order: BrokerOrder) -> bool:
    if len(order.legs) != 2:
        return False
    one, other = order.legs
    differ_only_in_strike = one.instrument.key._replace(strike=other.instrument.strike) == other.instrument.key
    return differ_only_in_strike and one.change == -other.change and one.opens == other.opens


def _leg(leg: LegTerms) -> dict[str, Any]:
    if leg.instrument.is_option:
        instruction = intent(leg).upper()
        instrument = {"assetType": "OPTION", "symbol": _option_symbol(leg.instrument)}
    else:
        instruction = _STOCK_INSTRUCTIONS[intent(leg)]
        instrument = {"assetType": "EQUITY", "symbol": _ticker(leg.instrument.symbol)}
    return {"instruction": instruction, "quantity": int(leg.quantity), "instrument": instrument}


def _ticker(symbol: str) -> str:
    """Only the likeliest spelling is used, because another could be a different company's."""
    ticker = spellings(symbol)[0]
    if not _TICKER.fullmatch(ticker) or _COIN_OR_MUTUAL_FUND.fullmatch(ticker):
        raise unsupported(
            f"Schwab's API trades only stocks, ETFs and options, and {symbol} is taken for an index, a coin, a bond "
            "or a mutual fund. Trade it in Schwab's own app, or if it is a stock, give its plain ticker."
        )
    return ticker


def _option_symbol(option: Instrument) -> str:
    return occ.symbol_of(option._replace(symbol=_root(option)), padded=True)


def _root(option: Instrument) -> str:
    assert option.expiration is not None
    key = symbol_key(option.symbol)
    if key in occ.INDEX_OF_ROOT:
        # Positions are shown under the index, so under this name the order would not be matched to them.
        raise unsupported(f"{key} is the root of options on {occ.INDEX_OF_ROOT[key]}. Give that as the `symbol`.")
    if not spellings(option.symbol)[0].startswith("$"):
        return _ticker(option.symbol)
    if key in _INDICES_WITH_ONE_ROOT:
        return key
    if key not in _WEEKLY_ROOTS:
        raise unsupported(
            f"foliocast cannot tell which of Schwab's contracts is meant by {option}. Trade it in Schwab's own app, "
            "or if this is a stock, give its plain ticker."
        )
    if option.expiration == _monthly_expiration(option.expiration):
        raise unsupported(
            f"{option} names two contracts: {key}, which settles in the morning, and {_WEEKLY_ROOTS[key]}, which "
            "settles at the close. Choose another expiration, or trade it in Schwab's own app."
        )
    return _WEEKLY_ROOTS[key]


def _monthly_expiration(day: date) -> date:
    """The third Friday of that day's month, or the trading day before it if it is a holiday."""
    earliest = day.replace(day=15)
    friday = earliest + timedelta(days=(_FRIDAY - earliest.weekday()) % 7)
    return friday if calendar.is_trading_day(friday) else calendar.previous_trading_day(friday)
