"""A stand-in for Alpaca, and builders for the rows that it serves."""

import json
import random
import re
import uuid
from datetime import date, datetime, time
from decimal import Decimal

from aiohttp import web

from backends.brokerage import calendar
from schemas.times import NEW_YORK
from tests.harness import alpaca_queries as queries
from tests.harness.alpaca_queries import TERMS_LENGTH, refuse
from tests.harness.alpaca_trading import ASSET, AlpacaTrading, text
from tests.harness.brokers import StandIn, iso_time

KEY = "PKTESTKEYID"
SECRET = "alpaca-secret-key"
ACCOUNT_ID = "00000000-0000-4000-8000-000000000001"
NOW = "<now>"
TODAY = "<today>"
"""In market data the stand-in replaces these two with its clock's time, and with that of the current daily bar."""
CALL = "SPY360620C00540000"
PUT = "SPY360620P00540000"


def position(symbol="SPY", quantity=10, price=100, **fields):
    is_option = len(symbol) > TERMS_LENGTH
    multiplier = 100 if is_option else 1
    value = quantity * price * multiplier
    return {
        "asset_id": ASSET,
        "symbol": symbol,
        "side": "long",
        "asset_class": "us_option" if is_option else "us_equity",
        "exchange": "ARCA",
        "asset_marginable": True,
        "avg_entry_price": str(price),
        "qty": str(quantity),
        "current_price": str(price),
        "lastday_price": str(price),
        "market_value": str(value),
        "cost_basis": str(value),
        "unrealized_pl": "0",
        "unrealized_plpc": "0",
        "unrealized_intraday_pl": "0",
        "unrealized_intraday_plpc": "0",
        "change_today": "0",
        **fields,
    }


def order(number=1, **fields):
    terms = {"symbol": "KO", "side": "buy", "qty": "3", "filled_qty": "0", "notional": None, "limit_price": "60"}
    return {
        "id": str(uuid.UUID(int=number)),
        "type": "limit",
        "time_in_force": "day",
        "status": "new",
        "submitted_at": iso_time(1_779_000_000 + 10 * number),
        **terms,
        **fields,
    }


def bracket(number, symbol="KO", **fields):
    """A bracket whose entry has filled. Its take-profit is order `number` + 1, and its stop `number` + 2."""
    shared = {"symbol": symbol, "order_class": "bracket", "time_in_force": "gtc"}
    take_profit = order(number + 1, side="sell", limit_price="70", **shared)
    stop = order(number + 2, side="sell", type="stop", limit_price=None, stop_price="50", status="held", **shared)
    return order(number, status="filled", filled_qty="3", legs=[take_profit, stop], **shared) | fields


def activity(kind, amount, number=1, **fields):
    """Something other than a fill, at 10:00 in New York on the day of the tests' clock."""
    times = {"date": "2026-05-26", "created_at": "2026-05-26T14:00:00Z"}
    row_id = f"{number:017}::{uuid.UUID(int=10**9 + number)}"
    return {"activity_type": kind, "id": row_id, "net_amount": str(amount), "status": "executed", **times, **fields}


def fill(number=1, **fields):
    terms = {
        "symbol": "SPY",
        "side": "buy",
        "qty": "10",
        "price": "100",
        "transaction_time": iso_time(1_779_800_000 + number),
    }
    return {"activity_type": "FILL", "type": "fill", "id": f"{number:017}::{uuid.UUID(int=number)}", **terms, **fields}


def midnight(day):
    """The time that a daily bar carries."""
    return iso_time(datetime.combine(date.fromisoformat(day), time(), NEW_YORK).timestamp())


def bar(close, day=None):
    start = midnight(day) if day else TODAY
    return {"t": start, "o": close, "h": close, "l": close, "c": close, "v": 1200, "n": 7, "vw": close}


def split(symbol, new, old, ex_date):
    names = {"cusip": "0"} if new > old else {"old_cusip": "0", "new_cusip": "1"}
    dates = {"ex_date": ex_date, "process_date": ex_date}
    return {"id": ASSET, "symbol": symbol, "new_rate": new, "old_rate": old, **names, **dates}


def stock_snapshot(last):
    quote = {
        "t": NOW,
        "bx": "V",
        "bp": last - 0.25,
        "bs": 1,
        "ax": "V",
        "ap": last + 0.25,
        "as": 1,
        "c": ["R"],
        "z": "B",
    }
    trade = {"t": NOW, "i": 1, "x": "V", "p": last, "s": 1, "c": ["@"], "z": "B"}
    return {"latestTrade": trade, "latestQuote": quote, "dailyBar": bar(last), "prevDailyBar": bar(last - 20)}


def coin_snapshot(last):
    snapshot = stock_snapshot(last)
    snapshot["latestTrade"]["tks"] = "B"
    return snapshot


def option_snapshot():
    return {
        "latestQuote": {"t": NOW, "bx": "C", "bp": 4.0, "bs": 1, "ax": "C", "ap": 4.5, "as": 1, "c": "A"},
        "latestTrade": {"t": NOW, "x": "C", "p": 4.1, "s": 1, "c": "I"},
        "greeks": {"delta": 0.5, "gamma": 0.01, "theta": -0.2, "vega": 0.4, "rho": 0.1},
        "impliedVolatility": 0.34,
        "dailyBar": bar(4.1),
        "prevDailyBar": bar(4),
    }


def contract(symbol):
    return {
        "id": ASSET,
        "symbol": symbol,
        "name": symbol,
        "status": "active",
        "tradable": True,
        "style": "american",
        "multiplier": "100",
        "size": "100",
        "underlying_asset_id": ASSET,
        "open_interest": "77",
        **queries.option_terms(symbol),
    }


class AlpacaStandIn(AlpacaTrading, StandIn):
    """Alpaca's trading host, data host and stream, all on one port."""

    name = "alpaca"
    account_id = ACCOUNT_ID
    secrets = (KEY, SECRET)

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.account_fields = {}  # these replace the fields that `/v2/account` works out
        self.activities = []  # all but the fills, oldest first
        self.opened_at = self.clock() - 400 * 86_400
        self.daily_equity = {}  # by date
        self._random = random.Random(0)
        self.free_plan = False  # it lacks the official options feed, the indices and the last 15 minutes of bars
        self.page_size = 1000
        self.splits = []
        self.coins = {"ETH/USD": coin_snapshot(3000)}
        self.indices = {"SPX": {"t": NOW, "v": 5200}}
        self.stocks = {symbol: stock_snapshot(520) for symbol in ("SPY", "QQQ", "IWM", "KO")}
        self.options = {
            f"SPY360620{kind}00{strike}000": option_snapshot() for kind in "CP" for strike in range(500, 565, 5)
        }
        self.options["SPY361219C00540000"] = option_snapshot()

    @property
    def variables(self):
        return {
            "ALPACA_API_KEY": KEY,
            "ALPACA_SECRET_KEY": SECRET,
            "ALPACA_API_URL": self.url,
            "ALPACA_DATA_URL": self.url,
        }

    def trading_requests(self):
        """Those that count against the account's rate limit. The data host has a limit of its own."""
        return [request for request in self.requests if not request.path.startswith(("/v1", "/v2/stocks"))]

    def hold_option(self):
        self.positions.append(position(CALL, 2, 4))

    def place_order(self):
        self.orders.append(order())

    def hold(self, symbol, change, price=100):
        """Change a holding, and list nothing."""
        symbol = symbol.replace("/", "")
        held = change + sum(Decimal(row["qty"]) for row in self.positions if row["symbol"] == symbol)
        self.positions = [row for row in self.positions if row["symbol"] != symbol]
        if held:
            self.positions.append(position(symbol, held, price, side="long" if held > 0 else "short"))

    def trade(self, quantity, price=100, symbol="SPY", at=None):
        """A negative quantity is a sale."""
        self.hold(symbol, quantity, price)
        self.cash -= quantity * price * (100 if len(symbol) > TERMS_LENGTH else 1)
        made = datetime.fromtimestamp(at or self.clock(), NEW_YORK)
        row_id = f"{made:%Y%m%d%H%M%S}{made.microsecond // 1000:03}::{uuid.UUID(int=len(self.fills) + 1)}"
        terms = {"symbol": symbol, "side": "buy" if quantity > 0 else "sell", "qty": str(abs(quantity))}
        row = fill(id=row_id, price=str(price), transaction_time=made.isoformat(), **terms)
        self.fills = sorted([*self.fills, row], key=lambda row: row["id"])
        return row

    def book(self, kind, amount, at=None, day=None, **fields):
        """List something other than a fill, and move its cash. `day` is its booking day, if not that of `at`."""
        at = at or self.clock()
        day = day or str(datetime.fromtimestamp(at, NEW_YORK).date())
        row_id = f"{day.replace('-', '')}000000000::{uuid.UUID(int=self._random.getrandbits(128))}"
        row = activity(kind, amount, id=row_id, date=day, created_at=iso_time(at)) | fields
        self.activities.append(row)
        if row["status"] == "executed":
            self.cash += amount
        return row

    def deposit(self, amount, at=None):
        """A negative amount is a withdrawal."""
        return self.book("CSD" if amount > 0 else "CSW", amount, at)

    def dividend(self, amount, at=None):
        return self.book("DIV", amount, at, symbol="SPY", qty="10")

    def end_option(self, symbol, change, shares=0, at=None):
        """`change` contracts expire, or with `shares` are exercised or assigned at the strike."""
        self.hold(symbol, change)
        kind = "OPEXC" if change < 0 else "OPASN"
        self.book(kind if shares else "OPEXP", 0, at, symbol=symbol, qty=str(change))
        if shares:
            terms = queries.option_terms(symbol)
            stock, strike = terms["underlying_symbol"], int(terms["strike_price"])
            self.hold(stock, shares, strike)
            self.book("OPTRD", -shares * strike, at, symbol=stock, qty=str(shares), price=str(strike))

    def set_closes(self, symbol, closes, last=None):
        """`closes` are by date. The quote is at `last`, or else at the last of them."""
        self.history[symbol] = dict(sorted(closes.items()))
        previous = closes[max(closes)]
        snapshot = coin_snapshot(last or previous) if "/" in symbol else stock_snapshot(last or previous)
        (self.coins if "/" in symbol else self.stocks)[symbol] = snapshot | {"prevDailyBar": bar(previous)}

    async def fill(self, quantity, event="fill"):
        """Buy SPY at 100 in the broker's own app."""
        row = self.trade(quantity)
        execution = {"execution_id": row["id"][19:], "qty": str(quantity), "price": "100"}
        data = {"event": event, "timestamp": iso_time(self.clock()), "order": order(symbol="SPY"), **execution}
        for socket in self.sockets:
            await socket.send_bytes(json.dumps({"stream": "trade_updates", "data": data}).encode())

    def _broker_set_quote(self, symbol, bid, ask):
        middle = float((bid + ask) / 2)
        if len(symbol) > TERMS_LENGTH:
            snapshot = self.options.setdefault(symbol, option_snapshot())
        else:
            snapshot = self.stocks.setdefault(symbol, stock_snapshot(middle) | {"prevDailyBar": bar(middle)})
        snapshot["latestQuote"] |= {"bp": float(bid), "ap": float(ask)}
        snapshot["latestTrade"]["p"] = middle
        snapshot["dailyBar"] = bar(middle)

    def _broker_set_position(self, symbol, quantity, average, price):
        self.positions = [row for row in self.positions if row["symbol"] != symbol]
        if not quantity:
            return
        shares = quantity * (100 if len(symbol) > TERMS_LENGTH else 1)
        gain = shares * (price - average)
        figures = {
            "qty": quantity,
            "avg_entry_price": average,
            "current_price": price,
            "market_value": shares * price,
            "cost_basis": shares * average,
            "unrealized_pl": gain,
            "unrealized_plpc": round(gain / abs(shares * average), 6),
        }
        side = "long" if quantity > 0 else "short"
        self.positions.append(position(symbol, 0, price, side=side, **{k: text(v) for k, v in figures.items()}))

    async def handshake(self, socket):
        authenticate = {"action": "authenticate", "data": {"key_id": KEY, "secret_key": SECRET}}
        allowed = await socket.receive_json() == authenticate
        status = "authorized" if allowed else "unauthorized"
        await socket.send_bytes(json.dumps({"stream": "authorization", "data": {"status": status}}).encode())
        if not allowed:
            return False
        if await socket.receive_json() != {"action": "listen", "data": {"streams": ["trade_updates"]}}:
            return False
        await socket.send_json({"stream": "listening", "data": {"streams": ["trade_updates"]}})
        return True

    def refusal(self, request):
        keys = request.headers.get("APCA-API-KEY-ID"), request.headers.get("APCA-API-SECRET-KEY")
        if keys != (KEY, SECRET) and request.path != "/stream":
            return web.json_response({"message": "forbidden."}, status=403)
        return None

    def routes(self):
        handlers = {
            "/v2/account": self._account,
            "/v2/account/portfolio/history": self._portfolio_history,
            "/v2/positions": self._positions,
            "/v2/orders": self._orders,
            "/v2/account/activities": self._activities,
            "/v2/account/activities/{activity_type}": self._activities,
            "/v2/options/contracts": self._contracts,
            "/v2/stocks/snapshots": self._stocks,
            "/v2/stocks/bars": self._bars,
            "/v1/corporate-actions": self._corporate_actions,
            "/v1beta3/crypto/{loc}/snapshots": self._coins,
            "/v1beta3/crypto/{loc}/bars": self._bars,
            "/v1beta1/indices/latest/values": self._indices,
            "/v1beta1/options/snapshots": self._options,
            "/v1beta1/options/snapshots/{underlying_symbol}": self._options,
        }
        return [web.get(path, handler) for path, handler in handlers.items()]

    async def _account(self, request):
        values = [row.get("market_value") for row in self.served("positions") if isinstance(row, dict)]
        cash = self.served("cash")
        equity = cash + sum(float(value) for value in values if str(value).strip("-0123456789.") == "")
        amounts = {"cash": cash, "buying_power": 2 * cash, "equity": equity, "last_equity": equity - 25}
        account = {"id": ACCOUNT_ID, "status": "ACTIVE", "created_at": iso_time(self.opened_at)}
        return {**account, **{k: str(v) for k, v in amounts.items()}, **self.account_fields}

    async def _portfolio_history(self, request):
        return queries.portfolio_history(self.daily_equity, request.query, self.clock())

    async def _positions(self, request):
        return self.served("positions")

    async def _orders(self, request):
        return queries.list_orders(self.served("orders"), request.query)

    async def _activities(self, request):
        types = request.match_info.get("activity_type") or request.query.get("activity_types")
        return queries.list_activities(self.served("fills"), self.activities, types, request.query)

    def _market_data(self, known, symbols):
        """What is known of those symbols, dated by the clock."""
        dated = json.dumps({symbol: known[symbol] for symbol in symbols if symbol in known})
        today = calendar.trading_day_began(self.clock()).date()
        return json.loads(dated.replace(NOW, iso_time(self.clock())).replace(TODAY, midnight(str(today))))

    def _symbols(self, request, form):
        symbols = request.query["symbols"].split(",")
        for symbol in symbols:
            if not re.fullmatch(form, symbol):
                refuse(f"invalid symbol: {symbol}")
        return symbols

    async def _stocks(self, request):
        return self._market_data(self.stocks, self._symbols(request, "[A-Z][A-Z0-9.]*"))

    async def _coins(self, request):
        return {"snapshots": self._market_data(self.coins, self._symbols(request, "[A-Z]+/[A-Z]+"))}

    async def _indices(self, request):
        if self.free_plan:
            refuse("subscription does not permit querying index data", web.HTTPForbidden)
        return {"values": self._market_data(self.indices, self._symbols(request, "[A-Z0-9]+"))}

    async def _bars(self, request):
        """A stock without a `history` closes at 547.5 on every trading day, and is served one day at a time."""
        symbol = request.query["symbols"]
        end = queries.moment(request.query.get("end", "2000-01-01"))
        if self.free_plan and end.timestamp() > self.clock() - 15 * 60:
            refuse("subscription does not permit querying recent SIP data", web.HTTPForbidden)
        if symbol in self.history or "end" not in request.query:
            first, last = request.query["start"][:10], request.query.get("end", "9999")[:10]
            closes = [(str(day), close) for day, close in self.history.get(symbol, {}).items()]
            bars = [bar(self._adjusted(request, day, close), day) for day, close in closes if first <= day <= last]
            bars, token = queries.page_of(bars, request.query, self.page_size)
            return {"bars": {symbol: bars} if bars else {}, "next_page_token": token}
        start = queries.moment(request.query["start"])
        day = start.astimezone(NEW_YORK).date()
        in_range = start <= queries.moment(midnight(str(day))) <= queries.moment(request.query["end"])
        bars = {}
        if request.query["timeframe"] == "1Day" and in_range and calendar.is_trading_day(day):
            symbols = self._symbols(request, "[A-Z][A-Z0-9.]*")
            bars = {symbol: [bar(547.5, str(day))] for symbol in symbols if symbol in self.stocks}
        return {"bars": bars, "next_page_token": None}

    def _adjusted(self, request, day, close):
        for row in self.splits if request.query.get("adjustment") == "split" else []:
            if row["symbol"] == request.query["symbols"] and day < row["ex_date"]:
                close = close * row["old_rate"] / row["new_rate"]
        return close

    async def _corporate_actions(self, request):
        symbols = self._symbols(request, "[A-Z][A-Z0-9.]*")
        query = request.query
        rows = [
            r for r in self.splits if r["symbol"] in symbols and query["start"] <= r["process_date"] <= query["end"]
        ]
        start = int(query.get("page_token", 0))
        end = start + min(self.page_size, int(query.get("limit", 100)))
        actions = {}
        for row in rows[start:end]:
            kind = "forward_split" if "cusip" in row else "reverse_split"
            if kind in query["types"].split(","):
                actions.setdefault(f"{kind}s", []).append(row)
        return {"corporate_actions": actions, "next_page_token": str(end) if end < len(rows) else None}

    async def _options(self, request):
        if self.free_plan and request.query.get("feed") == "opra":
            refuse("OPRA agreement is not signed", web.HTTPForbidden)
        underlying = request.match_info.get("underlying_symbol")
        if underlying:
            names = queries.list_options(self.options, [underlying], request.query)
        else:
            names = request.query["symbols"].split(",")
            if len(names) > 100:
                refuse("too many symbols")
        names, token = queries.page_of(names, request.query, min(self.page_size, 1000))
        return {"snapshots": self._market_data(self.options, names), "next_page_token": token}

    async def _contracts(self, request):
        today = datetime.fromtimestamp(self.clock(), NEW_YORK).date()
        names = queries.list_contracts(self.options, request.query, today)
        names, token = queries.page_of(names, request.query, 10_000)
        return {"option_contracts": [contract(name) for name in names], "next_page_token": token}
