"""How Alpaca's lists answer their query parameters: as its OpenAPI files say, and where users report it, as it does."""

import json
from datetime import UTC, date, datetime, time, timedelta

from aiohttp import web

from backends.brokerage import calendar
from schemas.times import NEW_YORK

FINISHED = ("filled", "canceled", "expired", "replaced", "rejected")
TERMS_LENGTH = len("360620C00540000")
"""An option symbol is its root and this many characters more."""
UNDERLYINGS = {"BRKB": "BRK.B", "SPXW": "SPX", "XOM2": "XOM"}
"""The roots that differ from their underlying's symbol."""


def refuse(message, error=web.HTTPBadRequest):
    raise error(text=json.dumps({"message": message}), content_type="application/json")


def moment(text):
    """A date alone is its midnight in UTC."""
    parsed = datetime.fromisoformat(text)
    return parsed if parsed.tzinfo else parsed.replace(tzinfo=UTC)


def _between(text, query):
    """Both ends are exclusive."""
    if "after" in query and moment(text) <= moment(query["after"]):
        return False
    return "until" not in query or moment(text) < moment(query["until"])


def _submitted(order):
    return order.get("submitted_at", "2026-05-26T00:00:00Z")


def _flattened(orders):
    """Each leg of a bracket as a row of its own. A spread keeps its legs."""
    rows = []
    for order in orders:
        if order.get("order_class") == "mleg" or not order.get("legs"):
            rows.append(order)
        else:
            rows += [order | {"legs": None}, *order["legs"]]
    return rows


def _matches(order, query):
    # Only the row's own status counts, so a filled entry takes its nested exits with it. A held order is not "open".
    status = "closed" if order["status"] in (*FINISHED, "held") else "open"
    if query.get("status", "open") not in (status, "all"):
        return False
    for parameter, field in ("symbols", "symbol"), ("side", "side"), ("asset_class", "asset_class"):
        if parameter in query and order.get(field) not in query[parameter].split(","):
            return False
    return _between(_submitted(order), query)


def list_orders(orders, query):
    """`orders` are oldest first, with their legs nested."""
    by_id = {"before_order_id", "after_order_id"} & set(query)
    if len(by_id) == 2 or (by_id and {"after", "until"} & set(query)):
        refuse("an order id cannot be combined with another bound", web.HTTPUnprocessableEntity)
    rows = sorted(orders if query.get("nested") == "true" else _flattened(orders), key=_submitted)
    ids = [row["id"] for row in rows]
    if "before_order_id" in query:
        rows = rows[: ids.index(query["before_order_id"])]
    if "after_order_id" in query:
        rows = rows[ids.index(query["after_order_id"]) + 1 :]
    rows = [row for row in rows if _matches(row, query)]
    if query.get("direction", "desc") == "desc":
        rows.reverse()
    return rows[: min(500, int(query.get("limit", 50)))]


def _created(activity):
    return activity.get("transaction_time") or activity.get("created_at") or activity["date"]


def list_activities(fills, others, types, query):
    """Both lists are oldest first. `types` is the path's type, or else the query's, or None."""
    if types and "category" in query:
        refuse("category cannot be used with activity_types", web.HTTPUnprocessableEntity)
    page_size = int(query.get("page_size", 100))
    if not 1 <= page_size <= 100:
        refuse("page_size must be from 1 to 100", web.HTTPUnprocessableEntity)
    if types:
        wanted = types.replace("TRANS", "CSD,CSW").split(",")
        others = [row for row in others if row["activity_type"] in wanted]
        fills = fills if "FILL" in wanted else []
    rows = {"trade_activity": fills, "non_trade_activity": others}.get(query.get("category"), [*fills, *others])
    if types != "FILL":
        # An id begins with its booking day, so a row that is created today may be listed before older ones.
        rows = sorted(rows, key=lambda row: row["id"])
    if {"after", "until"} & set(query):
        rows = [row for row in rows if _between(_created(row), query)]
    if "date" in query:
        rows = [row for row in rows if _created(row)[:10] == query["date"][:10]]
    if query.get("direction", "desc") == "desc":
        rows = rows[::-1]
    if "page_token" in query:
        rows = rows[[row["id"] for row in rows].index(query["page_token"]) + 1 :]
    return rows[:page_size]


def portfolio_history(equity_by_day, query, now):
    """A point for each session, stamped at 20:00 in New York. The days before the first equity have 0."""
    if {"start", "end", "period"} <= set(query) or query.get("timeframe") != "1D":
        refuse("invalid period or timeframe", web.HTTPUnprocessableEntity)
    day = moment(query["start"]).astimezone(NEW_YORK).date()
    end = moment(query["end"]).astimezone(NEW_YORK).date() if "end" in query else day + timedelta(days=30)
    first = min(equity_by_day, default=date.max)
    points = {}
    while day <= end:
        stamp = int(datetime.combine(day, time(20), NEW_YORK).timestamp())
        if calendar.is_trading_day(day) and stamp <= now and (day in equity_by_day or day < first):
            points[stamp] = equity_by_day.get(day, 0)
        day += timedelta(days=1)
    zeros = [0] * len(points)
    series = {
        "timestamp": list(points),
        "equity": list(points.values()),
        "profit_loss": zeros,
        "profit_loss_pct": zeros,
    }
    return {**series, "base_value": 0, "timeframe": "1D"}


def option_terms(symbol):
    root = symbol[:-TERMS_LENGTH]
    terms = symbol[-TERMS_LENGTH:]
    return {
        "root_symbol": root,
        "underlying_symbol": UNDERLYINGS.get(root, root),
        "expiration_date": f"20{terms[0:2]}-{terms[2:4]}-{terms[4:6]}",
        "type": "call" if terms[6] == "C" else "put",
        "strike_price": f"{int(terms[7:]) / 1000:g}",
    }


def _option_matches(terms, query):
    if any(query.get(name, terms[name]) != terms[name] for name in ("root_symbol", "type", "expiration_date")):
        return False
    if not query.get("expiration_date_gte", "") <= terms["expiration_date"] <= query.get("expiration_date_lte", "3"):
        return False
    strike = float(terms["strike_price"])
    return float(query.get("strike_price_gte", 0)) <= strike <= float(query.get("strike_price_lte", "inf"))


def list_options(symbols, underlyings, query):
    terms = {symbol: option_terms(symbol) for symbol in symbols}
    return [s for s in symbols if terms[s]["underlying_symbol"] in underlyings and _option_matches(terms[s], query)]


def list_contracts(symbols, query, today):
    """With no last day, the list ends at the next weekend."""
    if "expiration_date" not in query:
        query = {"expiration_date_lte": str(today + timedelta(days=6 - today.weekday())), **query}
    return list_options(symbols, query["underlying_symbols"].split(","), query)


def page_of(rows, query, most):
    """One page, and the token of the next."""
    start = int(query.get("page_token", 0))
    end = start + min(most, int(query.get("limit", 100)))
    return rows[start:end], str(end) if end < len(rows) else None
