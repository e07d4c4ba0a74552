"""A loopback backend that answers after a set delay and costs almost no CPU, so that the clients are what is measured.

Every order buys one share of S0.

It serves the platform's routes and Alpaca's. A token `NAME-N` is an account with N positions. `/calls` counts requests.
"""

import asyncio
import json
import re
import sys
from collections import Counter
from datetime import UTC, datetime, timedelta
from functools import cache

import uvloop

CALLS = Counter()
TIME = "2026-05-26T10:14:33-04:00"


def stock(number, quantity=10):
    prices = {"avg_price": 100.25, "current_price": 101.5, "market_value": 101.5 * quantity}
    return {"symbol": f"S{number}", "quantity": quantity, **prices, "unrealized_pl": 12.5, "unrealized_pl_pct": 1.25}


def option(number):
    terms = {"symbol": f"S{number}", "option_type": "call", "strike": 105.0, "expiration": "2036-06-20", "quantity": 2}
    prices = {"avg_price": 4.1, "current_price": 4.25, "market_value": 850.0, "unrealized_pl": 30.0}
    return {**terms, **prices, "delta": 0.48, "gamma": 0.012, "theta": -0.18, "vega": 0.42}


def terms(trade):
    return {"trade_id": f"trd-{trade}", "symbol": "S0", "side": "buy", "quantity": 1}


def platform_reply(route, positions, bought):
    options = positions // 5
    if route == "/positions":
        return {"positions": [stock(0, 10 + bought), *map(stock, range(1, positions - options))]}
    if route == "/positions/options":
        return {"positions": list(map(option, range(options)))}
    return {"trades": [{**terms(n), "price": 100, "executed_at": TIME} for n in range(bought + 20, bought, -1)]}


def alpaca_reply(route):
    if route == "/v2/account":
        return {"id": "1", "status": "ACTIVE", "cash": "100000", "buying_power": "100000", "equity": "120300"}
    if route == "/v2/positions":
        prices = {
            "avg_entry_price": "100.25",
            "current_price": "101.5",
            "market_value": "1015",
            "unrealized_pl": "12.5",
        }
        return [
            {"symbol": f"S{n}", "asset_class": "us_equity", "side": "long", "qty": "10", **prices} for n in range(20)
        ]
    fill = {
        "activity_type": "FILL",
        "symbol": "S0",
        "side": "buy",
        "qty": "1",
        "price": "100",
        "transaction_time": TIME,
    }
    return [] if route == "/v2/orders" else [{"id": str(n), **fill} for n in range(20)]


class Account:
    def __init__(self, token):
        self.token, self.positions, self.bought, self.plan = token, int(token.rpartition("-")[2]), 0, None

    def answer(self, method, route):
        cash = 10**7 - 100 * self.bought
        if route == "/account":
            return encode(
                {
                    "account_id": self.token,
                    "balance": cash,
                    "starting_balance": 10**7,
                    "buying_power": cash,
                    "as_of": TIME,
                }
            )
        if route == "/trades/pending":
            return encode({"trades": [self.plan] if self.plan else []})
        if route.startswith("/quote/"):
            return encode({"symbol": route.rpartition("/")[2], "last": 100, "bid": 100, "ask": 100, "as_of": TIME})
        if method == "GET":
            return encoded_platform_reply(route, self.positions, self.bought)
        trade = {**terms(self.bought + 21), "total": 100}
        if route == "/trades":
            expires = (datetime.now(UTC) + timedelta(seconds=60)).isoformat()
            self.plan = {**trade, "asset_type": "stock", "price": 100, "expires_at": expires, "status": "pending"}
            return encode(self.plan)
        self.bought, self.plan = self.bought + 1, None
        return encode(
            {
                **trade,
                "status": "executed",
                "executed_price": 100,
                "executed_at": TIME,
                "new_balance": cash - 100,
                "new_position": None,
            }
        )


def encode(reply):
    body = json.dumps(reply).encode()
    return b"HTTP/1.1 200 OK\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n%s" % (len(body), body)


@cache
def encoded_platform_reply(*key):
    return encode(platform_reply(*key))


account = cache(Account)


class Connection(asyncio.Protocol):
    def connection_made(self, transport):
        self.transport, self.buffer = transport, b""

    def data_received(self, data):
        self.buffer += data
        head, end, body = self.buffer.partition(b"\r\n\r\n")
        length = re.search(rb"(?i)content-length: (\d+)", head)
        if not end or (length and len(body) < int(length[1])):
            return
        self.buffer = b""
        method, target, _ = head.decode().split(" ", 2)
        route = target.partition("?")[0].removeprefix("/api/v1/trading")
        if route == "/calls":
            self.transport.write(encode(CALLS))
            return
        bearer = re.search(rb"Bearer (\S+)", head)
        CALLS[token := bearer[1].decode() if bearer else "alpaca"] += 1
        reply = account(token).answer(method, route) if bearer else encode(alpaca_reply(route))
        asyncio.get_running_loop().call_later(DELAY, self.send, reply)

    def send(self, reply):
        if not self.transport.is_closing():
            self.transport.write(reply)


async def main(port):
    server = await asyncio.get_running_loop().create_server(Connection, "127.0.0.1", port, backlog=4096)
    await server.serve_forever()


if __name__ == "__main__":
    DELAY = float(sys.argv[2])
    uvloop.run(main(int(sys.argv[1])))
