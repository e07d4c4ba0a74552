"""Small snapshots, built through the real assembly."""

from datetime import date
from decimal import Decimal

from schemas.rules.assembly import AccountReplies, RecentTrades, assemble
from schemas.snapshot import Account, OptionPosition, PendingTrade, StockPosition, Trade
from schemas.times import NewYorkTime, UtcTime

NOW = 1_779_804_873.0


def number(value):
    return None if value is None else Decimal(str(value))


def stock(symbol="SPY", quantity=10, value=1000, gain=0):
    fields = {
        "quantity": quantity,
        "avg_price": 100,
        "current_price": 100,
        "market_value": value,
        "unrealized_pl": gain,
    }
    return StockPosition(symbol=symbol, **{name: number(amount) for name, amount in fields.items()})


def option(symbol="SPY", quantity=2, value=850, gain=0, **greeks):
    fields = {"quantity": quantity, "avg_price": 4, "current_price": 4, "market_value": value, "unrealized_pl": gain}
    fields |= {"strike": 540, "delta": 0.48, "gamma": 0.012, "theta": -0.18, "vega": 0.42, **greeks}
    numbers = {name: number(amount) for name, amount in fields.items()}
    return OptionPosition(symbol=symbol, option_type="call", expiration=date(2026, 6, 18), **numbers)


def trade(trade_id, side="buy", quantity=10, price=100, at=NOW, **fields):
    numbers = {"quantity": number(quantity), "price": number(price)}
    return Trade(trade_id=trade_id, symbol="SPY", side=side, executed_at=NewYorkTime.at(at), **numbers, **fields)


def pending(trade_id, expires_at, **fields):
    terms = {"symbol": "SPY", "side": "buy", "quantity": Decimal(1), "price": Decimal(100), "status": "pending"}
    return PendingTrade(trade_id=trade_id, expires_at=expires_at and UtcTime.at(expires_at), **terms | fields)


def working_spread(order_id, quantity=1):
    """The two pending trades of a put spread that is good till cancelled."""
    terms = {"stage": "working", "order_type": "limit", "quantity": Decimal(quantity), "time_in_force": "gtc"}
    terms |= {"order_id": order_id, "price": None, "option_type": "put", "expiration": date(2026, 6, 18)}
    return [
        pending(f"{order_id}-1", None, strike=Decimal(540), **terms),
        pending(f"{order_id}-2", None, strike=Decimal(530), side="sell", **terms),
    ]


def snapshot(cash=1000, stocks=(), options=(), pending=(), trades=(), *, at=NOW, ttl=10, event=None, account_id="a"):
    account = Account(
        account_id=account_id,
        balance=number(cash),
        starting_balance=Decimal(1000),
        buying_power=number(cash),
        as_of=NewYorkTime.at(at),
    )
    holdings = AccountReplies(account=account, stocks=list(stocks), options=list(options), pending=list(pending))
    return assemble(holdings, RecentTrades(list(trades)), began=UtcTime.at(at), ttl=ttl, event=event)
