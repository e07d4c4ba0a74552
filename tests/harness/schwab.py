"""A stand-in for Schwab, and builders for the rows that it serves."""

import base64
import json
import re
from datetime import datetime

from aiohttp import web

from tests.harness.brokers import StandIn, iso_time

CLIENT_ID = "schwab-app-key"
CLIENT_SECRET = "schwab-app-secret"
NUMBER = "24681357"
HASH = "C3" * 32
CALL = "SPY   360620C00540000"
MILLIS = 1_779_804_870_000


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
    return {"orderId": number, "status": "WORKING", **terms, **fields}


def transaction(number, at, amount=10, symbol="SPY", **fields):
    fee = {"instrument": {"assetType": "CURRENCY", "symbol": "CURRENCY_USD"}, "amount": 0, "feeType": "COMMISSION"}
    items = [fee, {"instrument": instrument(symbol), "amount": amount, "price": 100}]
    return {
        "activityId": number,
        "time": iso_time(at).replace("Z", "+0000"),
        "type": "TRADE",
        "transferItems": items,
        **fields,
    }


def stock_quote(last):
    prices = {
        "lastPrice": last,
        "bidPrice": last - 0.25,
        "askPrice": last + 0.25,
        "netChange": 20,
        "netPercentChange": 4,
    }
    return {**prices, "totalVolume": 1200, "quoteTime": MILLIS}


def option_quote():
    greeks = {"delta": 0.5, "gamma": 0.01, "theta": -0.2, "vega": 0.4, "rho": 0.1, "volatility": 34.0}
    prices = {"bidPrice": 4.0, "askPrice": 4.5, "lastPrice": 4.1, "mark": 4.25, "closePrice": 4}
    return {**prices, **greeks, "openInterest": 77, "totalVolume": 1200}


class SchwabStandIn(StandIn):
    """Schwab's API, token service and stream, all on one port. It starts with a valid token file."""

    name = "schwab"
    account_id = NUMBER

    def __init__(self, *arguments):
        super().__init__(*arguments)
        self.token_file = self.folder / "schwab.json"
        self.issued = 0
        self.numbers = [{"accountNumber": NUMBER, "hashValue": HASH}]
        self.furthest_days = 365  # a query that begins earlier is refused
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

    def place_order(self):
        self.orders.append(order())

    async def fill(self, quantity, event="fill"):
        """Buy SPY at 100 in the broker's own app."""
        others = [row for row in self.positions if row["instrument"]["symbol"] != "SPY"]
        held = sum(row["longQuantity"] for row in self.positions if row not in others)
        self.positions = [*others, position("SPY", held + quantity)]
        self.cash -= 100 * quantity
        self.fills.append(transaction(len(self.fills) + 1, self.clock(), quantity))
        content = [{"seq": 1, "key": "Account Activity", "1": NUMBER, "2": "OrderFillCompleted", "3": "not JSON"}]
        for socket in self.sockets:
            await socket.send_json({"notify": [{"heartbeat": "1"}]})
            await socket.send_json({"data": [{"service": "ACCT_ACTIVITY", "command": "SUBS", "content": content}]})

    async def handshake(self, socket):
        for expected in ("ADMIN", "LOGIN", "0"), ("ACCT_ACTIVITY", "SUBS", "1"):
            [request] = (await socket.receive_json())["requests"]
            right = (
                (request["service"], request["command"], request["requestid"]) == expected
                and request["parameters"].get("Authorization", self.access) == self.access
                and request["SchwabClientCustomerId"] == "customer"
            )
            await socket.send_json({"response": [{"command": expected[1], "content": {"code": 0 if right else 3}}]})
            if not right:
                return False
        await self.drop_streams()  # one stream for each login
        return True

    def refusal(self, request):
        authorized = request.headers.get("Authorization") == f"Bearer {self.access}"
        if request.path.startswith(("/trader", "/marketdata")) and not authorized:
            return web.json_response({"message": "Client not authorized"}, status=401)
        if request.path.startswith("/trader"):
            for name in "fromEnteredTime", "toEnteredTime", "startDate", "endDate":
                text = request.query.get(name)
                if text and not self._accepts_time(text):
                    return web.json_response({"message": f"invalid {name}"}, status=400)
        return None

    def _accepts_time(self, text):
        if not re.fullmatch(r"[\d-]{10}T[\d:]{8}\.\d{3}Z", text):
            return False
        days_ago = (self.clock() - datetime.fromisoformat(text).timestamp()) / 86_400
        return days_ago <= self.furthest_days

    def routes(self):
        def constant(answer):
            async def handler(request):
                return answer()

            return handler

        streamer = {"streamerSocketUrl": f"ws://127.0.0.1:{self.port}/stream", "schwabClientCustomerId": "customer"}
        days = [{"expirationDate": day} for day in ("2036-06-20", "2036-12-19")]
        return [
            web.post("/v1/oauth/token", self._token),
            web.get("/trader/v1/accounts/accountNumbers", constant(lambda: self.numbers)),
            web.get("/trader/v1/userPreference", constant(lambda: {"streamerInfo": [streamer]})),
            web.get(f"/trader/v1/accounts/{HASH}", self._account),
            web.get(f"/trader/v1/accounts/{HASH}/orders", constant(lambda: self.orders)),
            web.get(f"/trader/v1/accounts/{HASH}/transactions", self._transactions),
            web.get("/marketdata/v1/quotes", self._quotes),
            web.get("/marketdata/v1/expirationchain", constant(lambda: {"expirationList": days})),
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

    async def _account(self, request):
        values = [row.get("marketValue") for row in self.positions if isinstance(row, dict)]
        value = self.cash + sum(value for value in values if isinstance(value, int | float))
        balances = {"cashBalance": self.cash, "buyingPower": 2 * self.cash, "liquidationValue": value}
        positions = {"positions": self.positions} if request.query.get("fields") == "positions" else {}
        account = {"type": "MARGIN", "currentBalances": balances, "initialBalances": {"liquidationValue": value - 25}}
        return {"securitiesAccount": {"accountNumber": NUMBER, **account, **positions}}

    async def _transactions(self, request):
        start, end = (datetime.fromisoformat(request.query[name]) for name in ("startDate", "endDate"))
        return [row for row in self.fills if start <= datetime.fromisoformat(row["time"]) <= end][:3000]

    async def _quotes(self, request):
        symbols = request.query["symbols"].split(",")
        unknown = [symbol for symbol in symbols if symbol not in self.quotes]
        known = {symbol: {"quote": self.quotes[symbol]} for symbol in symbols if symbol in self.quotes}
        if unknown:
            return known | {"errors": {"invalidSymbols": unknown}}
        return known

    async def _chain(self, request):
        maps = {"C": {}, "P": {}}
        expiration = request.query["fromDate"]
        prefix = request.query["symbol"].ljust(6) + expiration[2:].replace("-", "")
        for name, quote in self.quotes.items():
            if name.startswith(prefix):
                prices = {"bid": quote["bidPrice"], "ask": quote["askPrice"], "last": quote["lastPrice"]}
                contract = {**quote, **prices, "strikePrice": int(name[13:]) / 1000, "quoteTimeInLong": MILLIS}
                strikes = maps[name[12]].setdefault(f"{expiration}:9", {})
                strikes[str(contract["strikePrice"])] = [{**contract, "nonStandard": True, "bid": 99}, contract]
        return {"underlyingPrice": 520, "callExpDateMap": maps["C"], "putExpDateMap": maps["P"]}

    async def _candles(self, request):
        start = int(request.query["startDate"]) + 3_600_000  # midnight in Chicago
        return {"candles": [{"datetime": start - 86_400_000, "close": 1}, {"datetime": start, "close": 547.5}]}
