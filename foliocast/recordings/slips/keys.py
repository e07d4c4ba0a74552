"""Warnings about the keys of a recording's line. A mistyped key is ignored, and what it holds would vanish unseen."""

import contextlib
import difflib
import json
import re
from collections import Counter
from collections.abc import Collection, Iterator, Mapping
from typing import Any, NamedTuple

from foliocast.recordings import lines
from foliocast.recordings.contents import POSITION_LISTS, CashMove, PriceChange
from foliocast.recordings.fields import normalized
from schemas.events import Event, EventData
from schemas.instruments import OPTION_TYPES
from schemas.rules import arguments
from schemas.rules.order_validation import OPTION_FIELDS
from schemas.snapshot import Account, OptionPosition, StockPosition


class Slip(NamedTuple):
    """Something in a line that its writer probably did not mean. As text it is a warning."""

    cause: str
    effect: str
    """What a replay makes of it, as the end of the sentence that `cause` begins."""
    advice: str = ""

    def __str__(self) -> str:
        return f"{self.cause}{self.effect}. {self.advice}".rstrip()

    def as_refusal(self) -> str:
        return f"{self.cause}. {self.advice}".rstrip()


class ObjectKeys(NamedTuple):
    """The keys that one kind of JSON object in a line may have."""

    read: Collection[str]
    """The keys that a replay uses."""
    harmless: Collection[str]
    """Keys that come along when the object is copied from a snapshot, an answer or another program's event."""


LINE = ObjectKeys(Event.__struct_fields__, ("datacontenttype", "dataschema", "traceparent", "tracestate"))
TRADE = ObjectKeys(
    EventData.__struct_fields__,
    (
        *("asset_type", "total", "status", "stage", "executed_at", "delayed", "new_balance", "new_position"),
        *("filled_quantity", "reserved_buying_power", "message"),
    ),
)
PRICE = ObjectKeys(PriceChange.__struct_fields__, ("rho",))
CASH = ObjectKeys(CashMove.__struct_fields__, ("symbol", "reason"))
OPENING = ObjectKeys(("balance", "starting_balance", "stock_positions", "option_positions"), Account.__struct_fields__)
POSITION = ObjectKeys(
    ("symbol", "option_type", "strike", "expiration", "quantity", "avg_price", "current_price"),
    (*StockPosition.__struct_fields__, *OptionPosition.__struct_fields__, "weight_pct"),
)

_LINE_KEYS = frozenset(LINE.read)
_TRADE_KEYS = frozenset(TRADE.read)
_CONTRACT_SYMBOL = re.compile(r"[0-9]{6}[CP][0-9]", re.IGNORECASE)
_REMARKS = ("comment", "_comment", "note", "notes", "description")
# Other words for a key, which are not spelled enough like it to be found by their letters.
_SYNONYMS = {
    "subject": ("account", "account_id"),
    "time": ("timestamp", "date", "datetime"),
    "type": ("event", "event_type"),
    "data": ("payload", "body"),
    "balance": ("cash",),
    "stock_positions": ("positions", "stocks", "holdings"),
    "option_positions": ("options",),
    "trade_id": ("id",),
    "symbol": ("ticker", "underlying"),
    "side": ("action",),
    "quantity": ("qty", "shares", "contracts", "size"),
    "price": ("executed_price", "fill_price", "last", "mark", "current_price"),
    "limit_price": ("limit",),
    "stop_price": ("stop",),
    "time_in_force": ("tif", "duration"),
    "iv": ("volatility", "vol", "implied_volatility"),
    "kind": ("type",),
    "amount": ("cash", "value"),
    "avg_price": ("cost", "cost_basis", "entry_price"),
    "current_price": ("price", "mark", "last", "last_price", "market_price"),
    "option_type": ("type", "right", "put_call", "call_put"),
    "strike": ("strike_price",),
    "expiration": ("exp", "expiry", "expires", "expiry_date", "expiration_date"),
}


def slips(decoded: dict[str, Any]) -> Iterator[Slip]:
    """Warnings about what a replay would ignore or misread in the line."""
    if _is_plain_trade(decoded):
        return
    yield from key_warnings(decoded, LINE)
    fields = normalized(decoded)
    kind = fields.get("type")
    data = fields.get("data", {})
    if isinstance(kind, str) and kind not in lines.KNOWN_TYPES:
        yield Slip(f"The type {kind[:60]!r} is unknown", ": nothing is applied", _advice_on_type(kind))
    if not isinstance(data, dict):
        return
    if kind in lines.TRADE_TYPES:
        yield from key_warnings(data, TRADE, "data.")
    elif kind == lines.PRICE_CHANGED:
        yield from key_warnings(data, PRICE, "data.")
    elif kind == lines.CASH_MOVED:
        yield from key_warnings(data, CASH, "data.")
    elif kind == lines.OPENED:
        yield from key_warnings(data, OPENING, "data.")
        for name, rows in normalized(data).items():
            if name in POSITION_LISTS and isinstance(rows, list):
                for index, row in enumerate(rows):
                    if isinstance(row, dict):
                        yield from key_warnings(row, POSITION, f"data.{name}[{index}].")


def _is_plain_trade(decoded: dict[str, Any]) -> bool:
    """A quick way to see that most lines of a long recording have no slip."""
    data = decoded.get("data")
    if decoded.get("type") not in lines.TRADE_TYPES or not isinstance(data, dict):
        return False
    keys_are_known = decoded.keys() <= _LINE_KEYS and data.keys() <= _TRADE_KEYS
    return keys_are_known and not _CONTRACT_SYMBOL.search(str(data.get("symbol")))


def _advice_on_type(unknown: str) -> str:
    meant = closest(unknown, lines.KNOWN_TYPES)
    return f"Did you mean {meant!r}?" if meant else f"The types are: {', '.join(lines.KNOWN_TYPES)}."


def key_warnings(fields: Mapping[str, Any], allowed: ObjectKeys, prefix: str = "") -> Iterator[Slip]:
    """A warning for each key that would be ignored or misread. `prefix` is the object's place, such as `data.`."""
    seen = set()
    for spelling, value in fields.items():
        key = spelling.strip().lower()
        if arguments.absent(value):
            continue
        if key in allowed.read and key in seen:
            yield Slip(f"`{prefix}{key}` is given twice", ", and only the last counts")
        seen.add(key)
        if key == "symbol" and key in allowed.read and _CONTRACT_SYMBOL.search(str(value)):
            yield Slip(
                f"`{prefix}symbol` looks like an option's own symbol",
                ", and is taken for a stock's",
                "Give the underlying's, with option_type, strike and expiration.",
            )
        if key not in allowed.read and key not in allowed.harmless and key not in _REMARKS:
            yield Slip(f"`{prefix}{spelling[:60]}` is not a known key", ", and is ignored", _advice(key, allowed))
    if "symbol" in allowed.read:
        yield from _asset_type_warnings(fields, prefix)


def repeated_key_warnings(text: str) -> list[Slip]:
    """A warning for each key that one object of the line has twice. It needs the text: decoding keeps only one."""
    repeated: list[str] = []

    def note_repeats(pairs: list[tuple[str, object]]) -> None:
        if len(dict(pairs)) < len(pairs):
            counts = Counter(key for key, _ in pairs)
            repeated.extend(key for key, count in counts.items() if count > 1)

    # Only the standard library's parser shows every pair. It may give up on nesting that msgspec has accepted.
    with contextlib.suppress(RecursionError, ValueError):
        json.loads(text.strip(), object_pairs_hook=note_repeats, parse_int=str, parse_float=str)
    return [
        Slip(f"`{key[:60]}` is given twice in one object", ", and only the last counts")
        for key in dict.fromkeys(repeated)
    ]


def _asset_type_warnings(fields: Mapping[str, Any], prefix: str) -> Iterator[Slip]:
    """The option's fields alone decide what is booked, so an `asset_type` that disagrees with them shows a slip."""
    given = {key.strip().lower(): value for key, value in fields.items() if not arguments.absent(value)}
    if "symbol" not in given:
        return
    asset_type = str(given.get("asset_type", "")).strip().lower()
    has_option_fields = any(name in given for name in OPTION_FIELDS)
    if asset_type in ("option", "options", *OPTION_TYPES) and not has_option_fields:
        advice = "Add option_type, strike and expiration."
        yield Slip(f"`{prefix}asset_type` is {asset_type!r}", ", but it is taken for a stock", advice)
    elif asset_type in ("stock", "stocks", "equity") and has_option_fields:
        advice = "A stock has no option_type, strike or expiration."
        yield Slip(f"`{prefix}asset_type` is {asset_type!r}", ", but it is taken for an option", advice)


def closest(word: str, known: Collection[str]) -> str | None:
    """The one of `known` that `word` is probably a slip for."""
    matches = difflib.get_close_matches(word, known, n=1, cutoff=0.7)
    return matches[0] if matches else None


def _advice(key: str, allowed: ObjectKeys) -> str:
    synonyms = [known for known in allowed.read if key in _SYNONYMS.get(known, ())]
    if synonyms:
        return f"Did you mean `{synonyms[0]}`?"
    if allowed is LINE and any(key in inner.read for inner in (TRADE, OPENING, PRICE, CASH)):
        return "It belongs inside `data`."
    if allowed is not LINE and key in LINE.read:
        return "It belongs outside `data`."
    meant = closest(key, allowed.read)
    if meant is not None:
        return f"Did you mean `{meant}`?"
    return f"The keys here are: {', '.join(allowed.read)}."
