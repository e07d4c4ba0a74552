"""Snapshots whose figures agree with each other, and what-ifs on them."""

from datetime import date
from decimal import Decimal

from msgspec.structs import replace

from schemas.instruments import Instrument
from schemas.market import Price
from schemas.rules.assembly import as_verified
from schemas.rules.option_model import DAY_SECONDS, expiry_of
from schemas.rules.what_if.account import WhatIfAccount
from schemas.rules.what_if.prices import MarketPrices
from schemas.rules.what_if.request import parse_request
from tests.harness import samples
from tests.harness.samples import number

EXPIRATION = date(2026, 9, 18)
NOW = expiry_of(EXPIRATION) - 30 * DAY_SECONDS
CASH = 10_000


def _value(quantity, price, multiplier):
    return None if None in (quantity, price) else number(quantity) * number(price) * multiplier


def shares(symbol="SPY", quantity=10, price=500, **fields):
    position = samples.stock(symbol, quantity, _value(quantity, price, 1))
    return replace(position, current_price=number(price), **{name: number(value) for name, value in fields.items()})


def contracts(option_type="call", strike=500, price=12, quantity=1, symbol="SPY", expiration=EXPIRATION, **fields):
    figures = {"strike": strike, "current_price": price, "underlying_price": 500, **fields}
    position = samples.option(symbol, quantity, _value(quantity, price, 100), **figures)
    return replace(position, option_type=option_type, expiration=expiration)


def holding(*positions, at=NOW, **more):
    options = [position for position in positions if hasattr(position, "strike")]
    stocks = [position for position in positions if not hasattr(position, "strike")]
    return as_verified(samples.snapshot(CASH, stocks, options, at=at, **more))


def quoted(bid, ask, symbol="SPY", option_type=None, strike=None, **fields):
    """One entry of `MarketPrices.found`."""
    instrument = Instrument(symbol, option_type, number(strike), option_type and EXPIRATION)
    figures = {"bid": bid, "ask": ask, "mark": (Decimal(str(bid)) + Decimal(str(ask))) / 2, **fields}
    return {instrument.key: Price(**{name: number(value) for name, value in figures.items()})}


def what_if(snapshot, prices=None, **arguments):
    request = parse_request(arguments)
    return WhatIfAccount(snapshot, request.trades, MarketPrices(prices or {})).under(request.scenario)


def warnings_of(result):
    """By code."""
    return {warning.code: warning.message for warning in result.warnings}
