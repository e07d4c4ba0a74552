"""A stand-in for Schwab, and builders for the rows that it serves."""

import base64
import json
import random
import re
from datetime import datetime, timedelta
from zoneinfo import ZoneInfo

from aiohttp import web

from tests.harness.brokers import StandIn
from tests.harness.schwab_trading import HASH, NUMBER, UNDERLYING_OF_ROOT, SchwabTrading, schwab_time

CLIENT_ID = "schwab-app-key"
CLIENT_SECRET = "schwab-app-secret"
CALL = "SPY   360620C00540000"
MAX_ROWS = 3000
TRANSACTION_TYPES = (
    "TRADE RECEIVE_AND_DELIVER DIVIDEND_OR_INTEREST ACH_RECEIPT ACH_DISBURSEMENT CASH_RECEIPT CASH_DISBURSEMENT "
    "ELECTRONIC_FUND WIRE_OUT WIRE_IN JOURNAL MEMORANDUM MARGIN_CALL MONEY_MARKET SMA_ADJUSTMENT"
)


def is_option(symbol):
    return len(symbol) == len(CALL)


def instrument(symbol):
    if not is_option(symbol):
        return {"assetType": "EQUITY", "symbol": symbol}
    kind = {"C": "CALL", "P": "PUT"}[symbol[12]]
    return {"assetType": "OPTION", "symbol": symbol, "putCall": kind, "underlyingSymbol": symbol[:6].strip()}


def position(symbol="SPY", quantity=10, price=100, **fields):
    multiplier = 100 if is_option(symbol) else 1
    value = quantity * price * multiplier
    sizes = {"longQuantity": float(quantity), "shortQuantity": 0.0, "averagePrice": price, "marketValue": value}
    return {"instrument": instrument(symbol), **sizes, "longOpenProfitLoss": 0.0, **fields}


def order(number=1, symbol="KO", **fields):
    leg = {"legId": 1, "instrument": instrument(symbol), "instruction": "BUY", "quantity": 3.0}
    terms = {"quantity": 3.0, "remainingQuantity": 3.0, "price": 60.0, "orderLegCollection": [leg]}
    return {"orderId": number, "status": "WORKING", "orderType": "LIMIT", "duration": "DAY", **terms, **fields}


def transaction(number, at, amount=10, symbol="SPY", *, price=100, fee=0, **fields):
    currency = {"assetType": "CURRENCY", "symbol": "CURRENCY_USD"}
    commission = {"instrument": currency, "amount": fee, "cost": -fee, "feeType": "COMMISSION"}
    cost = -amount * price * (100 if is_option(symbol) else 1)
    items = [commission, {"instrument": instrument(symbol), "amount": amount, "price": price, "cost": cost}]
    return {
        "activityId": number,
        "time": schwab_time(at),
        "type": "TRADE",
        "orderId": 70_000 + number,
        "netAmount": cost - fee,
        "transferItems": items,
        **fields,
    }


def transfer_of_securities(number, at, amount=40, symbol="SPY", **fields):
    """It differs from a purchase only in that no order caused it and no cash moved."""
    row = transaction(number, at, amount, symbol, netAmount=0.0, **fields)
    del row["orderId"]
    return row


def cash_transaction(number, at, kind, amount, **fields):
    item = {"instrument": {"assetType": "CURRENCY", "symbol": "CURRENCY_USD"}, "amount": amount}
    row = {"activityId": number, "time": schwab_time(at), "type": kind, "netAmount": amount}
    return {**row, "transferItems": [item], **fields}


def stock_quote(last):
    prices = {
        "lastPrice": last,
        "bidPrice": last - 0.25,
        "askPrice": last + 0.25,
        "netChange": 20,
        "netPercentChange": 4,
    }
    return {**prices, "totalVolume": 1200}


def option_quote():
    greeks = {"delta": 0.5, "gamma": 0.01, "theta": -0.2, "vega": 0.4, "rho": 0.1, "volatility": 34.0}
    prices = {"bidPrice": 4.0, "askPrice": 4.5, "lastPrice": 4.1, "mark": 4.25, "closePrice": 4}
    return {**prices, **greeks, "openInterest": 77, "totalVolume": 1200, "underlyingPrice": 520}


def _chicago_midnight(day):
    return int(datetime(day.year, day.month, day.day, tzinfo=ZoneInfo("America/Chicago")).timestamp()) * 1000


def _bad_request(message):
    return web.json_response({"message": message}, status=400)


def _between(query, first, last, time):
    start, end = (datetime.fromisoformat(query[name]) for name in (first, last))
    return start <= datetime.fromisoformat(time) <= end


class SchwabStandIn(SchwabTrading, StandIn):
    """Schwab's API, token service and stream, all on one port. It starts with a valid token file."""

    name = "schwab"
    account_id = NUMBER

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.token_file = self.folder / "schwab.json"
        self.issued = 0
        self.numbers = [{"accountNumber": NUMBER, "hashValue": HASH}]
        self.furthest_days = 365  # a query that begins earlier is refused
        self.most_types = None  # a query for more types of transaction is refused
        self.products = {"trader", "marketdata"}  # the routes that the app may use
        self.realtime = True
        self.success_code = 0  # of a command on the stream
        self.preferences_in_a_list = False
        self.other_balances = {}
        self.opening_balances = None  # until `start_day`, the account is always 25 up on the day
        self.quotes = {symbol: stock_quote(520) for symbol in ("SPY", "QQQ", "IWM", "KO")}
        self.quotes |= {
            f"SPY   360620{kind}00{strike}000": option_quote() for kind in "CP" for strike in range(500, 565, 5)
        }
        self.log_in()

    @property
    def variables(self):
        keys = {"SCHWAB_CLIENT_ID": CLIENT_ID, "SCHWAB_CLIENT_SECRET": CLIENT_SECRET, "SCHWAB_STREAM": "1"}
        return {**keys, "SCHWAB_TOKEN_FILE": str(self.token_file), "SCHWAB_API_URL": self.url}

    @property
    def secrets(self):
        return CLIENT_ID, CLIENT_SECRET, "access-token-", "refresh-token-"

    def issue(self, *, login):
        """A new access token, which ends the last one. A login also gets a new refresh token."""
        self.issued += 1
        self.access = f"access-token-{self.issued}"
        token = {"access_token": self.access, "expires_in": 1800, "token_type": "Bearer"}
        if login:
            self.refresh = f"refresh-token-{self.issued}"
            token["refresh_token"] = self.refresh
        return token

    def log_in(self, *, days_ago=0, expires_in=1800):
        token = {**self.issue(login=True), "expires_at": int(self.clock()) + expires_in, "id_token": "kept"}
        self.token_file.write_text(
            json.dumps({"creation_timestamp": int(self.clock() - days_ago * 86_400), "token": token})
        )

    def hold_option(self):
        self.positions.append(position(CALL, 2, 4))

    def start_day(self):
        """Schwab notes the balances, which it then reports as `initialBalances`."""
        self.opening_balances = self._balances()

    def book(self, kind, amount, at=None, **fields):
        """Move cash by something other than a trade."""
        row = cash_transaction(len(self.fills) + 1, at or self.clock(), kind, amount, **fields)
        self.fills.append(row)
        if row.get("status", "VALID") == "VALID":
            self.cash += amount
        return row

    def hold(self, symbol, change, price=100):
        """Change a holding, and list nothing."""
        others = [row for row in self.positions if row["instrument"]["symbol"] != symbol]
        held = change + sum(row["longQuantity"] - row["shortQuantity"] for row in self.positions if row not in others)
        self.positions = others
        if held:
            sizes = {"longQuantity": float(max(held, 0)), "shortQuantity": float(max(-held, 0))}
            self.positions.append(position(symbol, held, price, **sizes))

    def trade(self, quantity, price=100, symbol="SPY", at=None, fee=0):
        """A negative quantity is a sale."""
        self.hold(symbol, quantity, price)
        row = transaction(len(self.fills) + 1, at or self.clock(), quantity, symbol, price=price, fee=fee)
        self.fills.append(row)
        self.cash += row["netAmount"]
        return row

    def deposit(self, amount, at=None):
        """A negative amount is a withdrawal."""
        return self.book("ACH_RECEIPT" if amount > 0 else "ACH_DISBURSEMENT", amount, at)

    def dividend(self, amount, at=None):
        return self.book("DIVIDEND_OR_INTEREST", amount, at, description="AN INDEX FUND")

    def deliver(self, symbol, change, description="", at=None, **fields):
        """Change a holding without a trade."""
        self.hold(symbol, change)
        row = transfer_of_securities(len(self.fills) + 1, at or self.clock(), change, symbol, price=0)
        row |= {"type": "RECEIVE_AND_DELIVER", "description": description, **fields}
        self.fills.append(row)
        self.cash += row["netAmount"]
        return row

    def end_option(self, symbol, change, shares=0, at=None):
        """`change` contracts expire, or with `shares` are exercised or assigned at the strike."""
        cause = "Exercise" if change < 0 else "Assignment"
        self.deliver(symbol, change, f"Removed due to {cause if shares else 'Expiration'}", at)
        if shares:
            del self.trade(shares, int(symbol[13:]) // 1000, symbol[:6].strip(), at)["orderId"]

    def set_closes(self, symbol, closes, last=None):
        """`closes` are by date. The quote is at `last`, or else at the last of them."""
        self.history[symbol] = closes
        previous = closes[max(closes)]
        self.quotes[symbol] = stock_quote(last or previous) | {"netChange": (last or previous) - previous}

    def place_order(self):
        self.orders.append(order())

    async def fill(self, quantity, event="fill"):
        """Buy SPY at 100 in the broker's own app."""
        self.trade(quantity)
        content = [{"seq": 1, "key": "Account Activity", "1": NUMBER, "2": "OrderFillCompleted", "3": "not JSON"}]
        for socket in self.sockets:
            await socket.send_json({"notify": [{"heartbeat": "1"}]})
            await socket.send_json({"data": [{"service": "ACCT_ACTIVITY", "command": "SUBS", "content": content}]})

    def _broker_set_quote(self, symbol, bid, ask):
        middle = float((bid + ask) / 2)
        quote = self.quotes.setdefault(symbol, option_quote() if is_option(symbol) else stock_quote(middle))
        quote |= {"bidPrice": float(bid), "askPrice": float(ask), "lastPrice": middle, "mark": middle}
        for option in self._options_on(symbol):
            self.quotes[option]["underlyingPrice"] = middle

    def _broker_set_position(self, symbol, quantity, average, price):
        self.positions = [row for row in self.positions if row["instrument"]["symbol"] != symbol]
        if not quantity:
            return
        shares = quantity * (100 if is_option(symbol) else 1)
        figures = {
            "longQuantity": max(quantity, 0),
            "shortQuantity": max(-quantity, 0),
            "averagePrice": average,
            "marketValue": shares * price,
            "longOpenProfitLoss" if quantity > 0 else "shortOpenProfitLoss": shares * (price - average),
        }
        self.positions.append({"instrument": instrument(symbol), **{k: float(v) for k, v in figures.items()}})

    def _broker_list_fills(self, order):
        """Each leg is a transaction of its own."""
        execution = order.executions[-1]
        for leg, price in zip(order.legs, execution.prices, strict=True):
            change = leg.sign * leg.ratio * execution.quantity
            row = transaction(len(self.fills) + 1, execution.at, float(change), leg.symbol, price=float(price))
            cost = float(round(-change * price * leg.instrument.multiplier, 2))
            row["transferItems"][-1]["cost"] = cost
            self.fills.append(row | {"orderId": int(order.id), "netAmount": cost})

    async def handshake(self, socket):
        for expected in ("ADMIN", "LOGIN", "0"), ("ACCT_ACTIVITY", "SUBS", "1"):
            [request] = (await socket.receive_json())["requests"]
            right = (
                (request["service"], request["command"], request["requestid"]) == expected
                and request["parameters"].get("Authorization", self.access) == self.access
                and request["SchwabClientCustomerId"] == "customer"
            )
            code = self.success_code if right else 3
            await socket.send_json({"response": [{"command": expected[1], "content": {"code": code}}]})
            if not right:
                return False
        await self.drop_streams()  # one stream for each login
        return True

    def refusal(self, request):
        authorized = request.headers.get("Authorization") == f"Bearer {self.access}"
        product = request.path.split("/")[1]
        if product in ("trader", "marketdata") and not (authorized and product in self.products):
            return web.json_response({"message": "Client not authorized"}, status=401)
        if request.path.startswith("/trader"):
            for name in "fromEnteredTime", "toEnteredTime", "startDate", "endDate":
                text = request.query.get(name)
                if text and not self._accepts_time(text):
                    return _bad_request(f"invalid {name}")
        return None

    def _accepts_time(self, text):
        if not re.fullmatch(r"[\d-]{10}T[\d:]{8}\.\d{3}Z", text):
            return False
        days_ago = (self.clock() - datetime.fromisoformat(text).timestamp()) / 86_400
        return days_ago <= self.furthest_days

    def routes(self):
        return [
            web.post("/v1/oauth/token", self._token),
            web.get("/trader/v1/accounts/accountNumbers", self._numbers),
            web.get("/trader/v1/userPreference", self._preferences),
            web.get(f"/trader/v1/accounts/{HASH}", self._account),
            web.get(f"/trader/v1/accounts/{HASH}/orders", self._orders),
            web.get(f"/trader/v1/accounts/{HASH}/transactions", self._transactions),
            web.get("/marketdata/v1/quotes", self._quotes),
            web.get("/marketdata/v1/expirationchain", self._expirations),
            web.get("/marketdata/v1/chains", self._chain),
            web.get("/marketdata/v1/pricehistory", self._candles),
        ]

    async def _token(self, request):
        form = dict(await request.post())
        basic = base64.b64encode(f"{CLIENT_ID}:{CLIENT_SECRET}".encode()).decode()
        if request.headers.get("Authorization") != f"Basic {basic}":
            return web.json_response({"error": "invalid_client"}, status=401)
        if form == {"grant_type": "refresh_token", "refresh_token": self.refresh}:
            return self.issue(login=False)
        if form == {
            "grant_type": "authorization_code",
            "code": "C0.code@",
            "redirect_uri": "https://127.0.0.1:8182/",
        }:
            return self.issue(login=True)
        return web.json_response({"error": "unsupported_token_type", "error_description": "invalid_grant"}, status=400)

    async def _numbers(self, request):
        return self.numbers

    async def _preferences(self, request):
        streamer = {"streamerSocketUrl": f"ws://127.0.0.1:{self.port}/stream", "schwabClientCustomerId": "customer"}
        preferences = {"streamerInfo": [streamer]}
        return [preferences] if self.preferences_in_a_list else preferences

    def _balances(self):
        values = [row.get("marketValue") for row in self.served("positions") if isinstance(row, dict)]
        cash = self.served("cash")
        value = cash + sum(value for value in values if isinstance(value, int | float))
        return {"cashBalance": cash, "buyingPower": 2 * cash, "liquidationValue": value} | self.other_balances

    async def _account(self, request):
        balances = self._balances()
        earlier_value = (balances["liquidationValue"] or 0) - 25
        opening = self.opening_balances or {"liquidationValue": earlier_value}
        positions = {"positions": self.served("positions")} if request.query.get("fields") == "positions" else {}
        account = {"type": "MARGIN", "currentBalances": balances, "initialBalances": opening}
        return {"securitiesAccount": {"accountNumber": NUMBER, **account, **positions}}

    async def _orders(self, request):
        """Only an order at the top is filtered. It brings its children along, whatever their status."""
        query = request.query
        if "fromEnteredTime" not in query or "toEnteredTime" not in query:
            return _bad_request("fromEnteredTime and toEnteredTime are required")
        if "," in query.get("status", ""):
            return _bad_request("invalid status")
        now = schwab_time(self.clock())
        rows = [
            row
            for row in self.served("orders")
            if _between(query, "fromEnteredTime", "toEnteredTime", row.get("enteredTime", now))
            and query.get("status") in (None, row["status"])
        ]
        return rows[: min(MAX_ROWS, int(query.get("maxResults", MAX_ROWS)))]

    async def _transactions(self, request):
        query = request.query
        if not {"startDate", "endDate", "types"} <= set(query):
            return _bad_request("startDate, endDate and types are required")
        types = query["types"].split(",")
        if not set(types) <= set(TRANSACTION_TYPES.split()) or len(types) > (self.most_types or len(types)):
            return _bad_request("invalid types")
        if datetime.fromisoformat(query["endDate"]) - datetime.fromisoformat(query["startDate"]) > timedelta(days=365):
            return _bad_request("the range is over a year")
        rows = [row for row in self.served("fills") if row["type"] in types]
        rows = [row for row in rows if _between(query, "startDate", "endDate", row["time"])]
        random.Random(0).shuffle(rows)
        return rows[:MAX_ROWS]

    def _quote(self, symbol):
        """It was quoted and traded just now, unless it has times of its own."""
        now = int(self.clock() * 1000)
        return {"quoteTime": now, "tradeTime": now, **self.quotes[symbol]}

    async def _quotes(self, request):
        symbols = request.query["symbols"].split(",")
        unknown = [symbol for symbol in symbols if symbol not in self.quotes]
        known = {
            symbol: {"symbol": symbol, "realtime": self.realtime, "quote": self._quote(symbol)}
            for symbol in symbols
            if symbol in self.quotes
        }
        if unknown:
            return known | {"errors": {"invalidSymbols": unknown}}
        return known

    def _options_on(self, symbol):
        """The expiration of each option, by its symbol."""
        return {
            name: f"20{name[6:8]}-{name[8:10]}-{name[10:12]}"
            for name in self.quotes
            if is_option(name) and UNDERLYING_OF_ROOT.get(name[:6].strip(), name[:6].strip()) == symbol
        }

    async def _expirations(self, request):
        days = set(self._options_on(request.query["symbol"]).values())
        if days:
            days.add("2036-12-19")
        return {"expirationList": [{"expirationDate": day} for day in sorted(days)]}

    async def _chain(self, request):
        query = request.query
        if query["symbol"] not in self.quotes:
            return web.json_response({"errors": [{"status": "400", "title": "Bad Request"}]}, status=400)
        price = self.quotes[query["symbol"]]["lastPrice"]
        options = {
            name: day
            for name, day in self._options_on(query["symbol"]).items()
            if query.get("fromDate", day) <= day <= query.get("toDate", day)
        }
        strikes = sorted({int(name[13:]) / 1000 for name in options}, key=lambda strike: abs(strike - price))
        strikes = strikes[: int(query.get("strikeCount", len(strikes)))]
        maps = {"C": {}, "P": {}}
        for name, day in options.items():
            strike = int(name[13:]) / 1000
            if strike in strikes:
                contract = self._contract(name, strike)
                adjusted = {**contract, "nonStandard": True, "bid": 99}
                maps[name[12]].setdefault(f"{day}:9", {}).setdefault(str(strike), [adjusted]).append(contract)
        chain = {"symbol": query["symbol"], "isDelayed": not self.realtime, "underlyingPrice": price}
        return {**chain, "callExpDateMap": maps["C"], "putExpDateMap": maps["P"]}

    def _contract(self, name, strike):
        quote = self._quote(name)
        prices = {"bid": quote["bidPrice"], "ask": quote["askPrice"], "last": quote["lastPrice"]}
        times = {"quoteTimeInLong": quote["quoteTime"], "tradeTimeInLong": quote["tradeTime"]}
        return {**quote, **prices, **times, "symbol": name, "optionRoot": name[:6].strip(), "strikePrice": strike}

    async def _candles(self, request):
        """Every day closes at 547.5. A candle's time is midnight in Chicago."""
        if request.query["symbol"] not in self.quotes:
            return {"candles": [], "empty": True}
        first, last = (int(request.query[name]) for name in ("startDate", "endDate"))
        if request.query["symbol"] in self.history:
            closes = self.history[request.query["symbol"]].items()
            candles = [{"datetime": _chicago_midnight(day), "close": close} for day, close in closes]
            return {"candles": [candle for candle in candles if first <= candle["datetime"] <= last]}
        times = range(first + 3_600_000, last + 1, 86_400_000)
        # Schwab may begin with the candle before the window.
        earlier = {"datetime": times.start - 86_400_000, "close": 1}
        return {"candles": [earlier, *({"datetime": time, "close": 547.5} for time in times)]}
