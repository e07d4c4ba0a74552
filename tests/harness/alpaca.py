"""A stand-in for Alpaca, and builders for the rows that it serves."""

import json
import uuid

from aiohttp import web

from tests.harness.brokers import StandIn, iso_time

KEY = "PKTESTKEYID"
SECRET = "alpaca-secret-key"
ACCOUNT_ID = "00000000-0000-4000-8000-000000000001"
ASSET = "00000000-0000-4000-8000-0000000000aa"
TIME = "2026-05-26T14:14:30.123456789Z"
CALL = "SPY360620C00540000"
PUT = "SPY360620P00540000"
TERMS_LENGTH = len("360620C00540000")
"""An option symbol is its underlying and this many characters more."""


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
        **terms,
        **fields,
    }


def fill(number=1, **fields):
    terms = {
        "symbol": "SPY",
        "side": "buy",
        "qty": "10",
        "price": "100",
        "transaction_time": iso_time(1_779_800_000 + number),
    }
    return {"activity_type": "FILL", "type": "fill", "id": f"{number:017}::{uuid.UUID(int=number)}", **terms, **fields}


def bar(close):
    return {"t": TIME, "o": close, "h": close, "l": close, "c": close, "v": 1200, "n": 7, "vw": close}


def stock_snapshot(last):
    quote = {
        "t": TIME,
        "bx": "V",
        "bp": last - 0.25,
        "bs": 1,
        "ax": "V",
        "ap": last + 0.25,
        "as": 1,
        "c": ["R"],
        "z": "B",
    }
    trade = {"t": TIME, "i": 1, "x": "V", "p": last, "s": 1, "c": ["@"], "z": "B"}
    return {"latestTrade": trade, "latestQuote": quote, "dailyBar": bar(last), "prevDailyBar": bar(last - 20)}


def option_snapshot():
    return {
        "latestQuote": {"t": TIME, "bx": "C", "bp": 4.0, "bs": 1, "ax": "C", "ap": 4.5, "as": 1, "c": "A"},
        "latestTrade": {"t": TIME, "x": "C", "p": 4.1, "s": 1, "c": "I"},
        "greeks": {"delta": 0.5, "gamma": 0.01, "theta": -0.2, "vega": 0.4, "rho": 0.1},
        "impliedVolatility": 0.34,
        "dailyBar": bar(4.1),
        "prevDailyBar": bar(4),
    }


def contract(symbol):
    terms = symbol[-TERMS_LENGTH:]
    return {
        "id": ASSET,
        "symbol": symbol,
        "name": symbol,
        "status": "active",
        "tradable": True,
        "expiration_date": f"20{terms[0:2]}-{terms[2:4]}-{terms[4:6]}",
        "type": "call" if terms[6] == "C" else "put",
        "strike_price": terms[9:12],
        "style": "american",
        "multiplier": "100",
        "size": "100",
        "underlying_asset_id": ASSET,
        "underlying_symbol": symbol[:-TERMS_LENGTH],
        "open_interest": "77",
    }


class AlpacaStandIn(StandIn):
    """Alpaca's trading host, data host and stream, all on one port."""

    name = "alpaca"
    account_id = ACCOUNT_ID
    secrets = (KEY, SECRET)

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.account_fields = {}  # these replace the fields that `/v2/account` works out
        self.page_size = 1000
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

    def hold_option(self):
        self.positions.append(position(CALL, 2, 4))

    def place_order(self):
        self.orders.append(order())

    async def fill(self, quantity, event="fill"):
        """Buy SPY at 100 in the broker's own app."""
        held = sum(int(row["qty"]) for row in self.positions if row["symbol"] == "SPY")
        self.positions = [row for row in self.positions if row["symbol"] != "SPY"] + [position("SPY", held + quantity)]
        self.cash -= 100 * quantity
        self.fills.append(fill(len(self.fills) + 1, qty=str(quantity)))
        execution = {"execution_id": self.fills[-1]["id"][19:], "qty": str(quantity), "price": "100"}
        data = {"event": event, "timestamp": iso_time(self.clock()), "order": order(symbol="SPY"), **execution}
        for socket in self.sockets:
            await socket.send_bytes(json.dumps({"stream": "trade_updates", "data": data}).encode())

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
            "/v2/positions": self._positions,
            "/v2/orders": self._orders,
            "/v2/account/activities/{activity_type}": self._fills,
            "/v2/options/contracts": self._contracts,
            "/v2/stocks/snapshots": self._stocks,
            "/v2/stocks/bars": self._bars,
            "/v1beta1/options/snapshots": self._options,
            "/v1beta1/options/snapshots/{underlying_symbol}": self._options,
        }
        return [web.get(path, handler) for path, handler in handlers.items()]

    async def _account(self, request):
        values = [row.get("market_value") for row in self.positions if isinstance(row, dict)]
        equity = self.cash + sum(float(value) for value in values if str(value).strip("-0123456789.") == "")
        amounts = {"cash": self.cash, "buying_power": 2 * self.cash, "equity": equity, "last_equity": equity - 25}
        return {"id": ACCOUNT_ID, "status": "ACTIVE", **{k: str(v) for k, v in amounts.items()}, **self.account_fields}

    async def _positions(self, request):
        return self.positions

    async def _orders(self, request):
        rows = self.orders[::-1]
        last_seen = request.query.get("before_order_id")
        if last_seen:
            ids = [row["id"] for row in rows]
            rows = rows[ids.index(last_seen) + 1 :]
        return rows[: min(500, int(request.query.get("limit", 50)))]

    async def _fills(self, request):
        rows = self.fills[::-1] if request.query.get("direction") == "desc" else self.fills
        return rows[: int(request.query.get("page_size", 100))]

    async def _stocks(self, request):
        symbols = request.query["symbols"].split(",")
        invalid = [symbol for symbol in symbols if symbol[0].isdigit()]
        if invalid:
            return web.json_response({"message": f"invalid symbol: {invalid[0]}"}, status=400)
        return {symbol: self.stocks[symbol] for symbol in symbols if symbol in self.stocks}

    async def _bars(self, request):
        return {"bars": {request.query["symbols"]: [bar(547.5)]}, "next_page_token": None}

    def _option_symbols(self, request, underlying):
        """Those of one underlying, and of the request's expiration if it has one."""
        day = request.query.get("expiration_date", "").replace("-", "")[2:]
        return [
            name for name in self.options if name[:-TERMS_LENGTH] == underlying and name[-TERMS_LENGTH:].startswith(day)
        ]

    async def _options(self, request):
        underlying = request.match_info.get("underlying_symbol")
        if underlying:
            names = self._option_symbols(request, underlying)
        else:
            names = request.query["symbols"].split(",")
            if len(names) > 100:
                return web.json_response({"message": "too many symbols"}, status=400)
        start = int(request.query.get("page_token", 0))
        end = start + min(self.page_size, int(request.query.get("limit", 100)))
        snapshots = {name: self.options[name] for name in names[start:end] if name in self.options}
        return {"snapshots": snapshots, "next_page_token": str(end) if end < len(names) else None}

    async def _contracts(self, request):
        symbols = self._option_symbols(request, request.query["underlying_symbols"])
        return {"option_contracts": [contract(symbol) for symbol in symbols]}
