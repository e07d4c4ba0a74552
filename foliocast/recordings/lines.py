"""One line of a recording. People write them by hand, so harmless differences are accepted."""

from dataclasses import dataclass
from typing import Any

import msgspec
from msgspec.structs import asdict, replace

from foliocast.recordings import contents
from foliocast.recordings.contents import CashMove, Opening, PriceChange
from foliocast.recordings.fields import InvalidLine, check_amount, normalized, require, with_option_fields_parsed
from schemas import wire
from schemas.errors import Failure
from schemas.events import Event, EventData
from schemas.instruments import Instrument
from schemas.orders import ORDER_SIDES, Order, plain_side
from schemas.rules import arguments
from schemas.rules.holdings import Ticket
from schemas.rules.order_validation import validate_order
from schemas.snapshot import MAX_ID_LENGTH
from schemas.times import UtcTime

MAX_LINE_LENGTH = 8 * 2**20
MAX_REASON_LENGTH = 1000

# Beyond these, the day before or after a time is one that Python cannot hold.
_EARLIEST = UtcTime.parse("0002-01-01T00:00:00Z")
_LATEST = UtcTime.parse("9999-12-30T00:00:00Z")
_LATEST_EXPIRY = UtcTime.parse("9999-12-31T23:59:59Z")

OPENED = "account.opened"
CHANGED = "account.changed"
PRICE_CHANGED = "price.changed"
CASH_MOVED = "cash.moved"
WORKING = "trade.working"
TRADE_TYPES = ("trade.planned", WORKING, "trade.executed", "trade.cancelled", "trade.expired")
WITH_TERMS = ("trade.planned", WORKING, "trade.executed")
"""The lines that must spell out their trade."""
KNOWN_TYPES = (OPENED, CHANGED, PRICE_CHANGED, CASH_MOVED, *TRADE_TYPES)
TYPES_OF_FORMAT_2 = (PRICE_CHANGED, CASH_MOVED, WORKING)

_NOT_AT_ONE_PRICE = ("limit_price", "stop_price", "legs")
_HOW_PLACED = (*_NOT_AT_ONE_PRICE, "order_type", "time_in_force", "amount")


@dataclass(frozen=True)
class Line:
    """A line, as the event that NATS would carry and whatever more its `data` says."""

    event: Event
    content: Opening | PriceChange | CashMove | Order | None = None
    """An `Order` if it works or is planned with a limit, a stop or legs. Any other trade is all in `event`."""
    sells_short: bool = False
    """Whether the side of that other trade is `sell_short`, which an event shows as `sell`."""

    @property
    def is_of_format_2(self) -> bool:
        return self.sells_short or isinstance(self.content, PriceChange | CashMove | Order)

    @property
    def instrument(self) -> Instrument:
        """What the event names. Its symbol is empty if that names none."""
        data = self.event.data
        return Instrument(data.symbol or "", data.option_type, data.strike, data.expiration)

    @property
    def content_hash(self) -> int:
        """Equal for two lines of one event, which may differ in their times. It holds only in this process."""
        event = self.event
        data = event.data
        terms: object = data.trade_id
        if event.type in WITH_TERMS:
            terms = data.trade_id, self.instrument.key, data.side, data.quantity, data.price
        return hash((event.type, terms, b"" if self.content is None else wire.encode(self.content)))

    def encoded(self) -> bytes:
        data: object = self.event.data
        if isinstance(self.content, Order):
            data = _set_fields(self.event.data) | _set_fields(self.content)
        elif self.sells_short:
            data = _set_fields(self.event.data) | {"side": "sell_short"}
        elif self.content is not None:
            data = self.content
        return wire.encode({**asdict(self.event), "data": data}) + b"\n"


def parse(text: str, default_id: str) -> Line:
    """Raises `InvalidLine`."""
    return line_of(decoded(text), default_id)


def decoded(text: str) -> dict[str, Any]:
    """Raises `InvalidLine`."""
    if len(text) > MAX_LINE_LENGTH:
        raise InvalidLine(f"The line is over {MAX_LINE_LENGTH:,} characters.")
    try:
        return wire.decode(text.strip().encode(), dict[str, Any])
    except UnicodeError:
        raise InvalidLine("The line is not UTF-8 text. Save the file as UTF-8.") from None
    except msgspec.DecodeError as error:
        raise InvalidLine(f"{str(error).rstrip('.')}.") from None


def line_of(decoded: dict[str, Any], default_id: str) -> Line:
    """Raises `InvalidLine`."""
    fields = {"id": default_id, "source": "foliocast/recording", **normalized(decoded)}
    data = normalized(fields.pop("data", {}))
    try:
        event = _with_playable_time(wire.convert(fields, Event))
        return _line(event, data, has_specversion="specversion" in fields)
    except (msgspec.DecodeError, Failure) as error:
        raise InvalidLine(f"{str(error).rstrip('.')}.") from None


def ticket_from_event(event: Event) -> Ticket:
    """The terms of a trade at one price, which `parse` has found complete."""
    data = event.data
    assert data.trade_id and data.symbol and data.side and data.quantity and data.price is not None
    instrument = Instrument(data.symbol, data.option_type, data.strike, data.expiration)
    return Ticket(data.trade_id, instrument, data.side, data.quantity, data.price)


def _with_playable_time(event: Event) -> Event:
    """Some languages write an unset time as the year 1, which format 1 took."""
    if event.time > _LATEST:
        raise InvalidLine(f"`time` must be before {_LATEST.date()}.")
    return replace(event, time=_EARLIEST) if event.time < _EARLIEST else event


def _with_playable_expiry(terms: EventData) -> EventData:
    """Some languages write "never" as the very last moment of the year 9999."""
    if terms.expires_at is None:
        return terms
    return replace(terms, expires_at=min(max(terms.expires_at, _EARLIEST), _LATEST_EXPIRY))


def _line(event: Event, data: dict[str, Any], *, has_specversion: bool) -> Line:
    # `record` of 0.1.0 wrote an event of a type that it did not know with its whole envelope, and none of its data.
    is_emptied = has_specversion and event.type in TYPES_OF_FORMAT_2 and data.keys() <= {"reason"}
    if is_emptied:
        return Line(replace(event, type=CHANGED))
    if event.type == OPENED:
        return Line(event, contents.opening_of(data))
    if event.type == PRICE_CHANGED:
        return Line(event, contents.price_change_of(data))
    if event.type == CASH_MOVED:
        return Line(event, contents.cash_move_of(data))
    if event.type == WORKING or (event.type == "trade.planned" and any(name in data for name in _NOT_AT_ONE_PRICE)):
        return _order_line(event, data)
    if event.type in ("trade.planned", "trade.executed"):
        return _trade_line(event, data)
    if event.type in TRADE_TYPES:
        parsed = with_option_fields_parsed(data)
        ended = {name: value for name, value in parsed.items() if name not in ("side", "amount")}
        return Line(replace(event, data=wire.convert(ended, EventData)))
    # Nothing of it is applied, so nothing in its data may make it invalid.
    reason = data.get("reason")
    return Line(replace(event, data=EventData(reason=reason[:MAX_REASON_LENGTH] if isinstance(reason, str) else None)))


def _trade_line(event: Event, data: dict[str, Any]) -> Line:
    require(data, "symbol", "side", "quantity", "price")
    side = arguments.choice("data.side", data["side"], ORDER_SIDES)
    # How the order was placed has no bearing on a trade whose price is known.
    kept = {name: value for name, value in data.items() if name not in _HOW_PLACED}
    given = {"trade_id": _default_trade_id(event), **with_option_fields_parsed(kept), "side": plain_side(side)}
    terms = _with_playable_expiry(wire.convert(given, EventData))
    check_amount("quantity", terms.quantity, positive=True)
    check_amount("price", terms.price)
    return Line(replace(event, data=terms), sells_short=side == "sell_short")


def _order_line(event: Event, data: dict[str, Any]) -> Line:
    given = {name: value for name, value in data.items() if name in Order.__struct_fields__}
    if isinstance(given.get("legs"), list):
        given["legs"] = [normalized(leg) for leg in given["legs"]]
    order = validate_order(given)
    if event.type == WORKING and order.order_type == "market":
        raise InvalidLine("An order that works needs `data.limit_price` or `data.stop_price`.")
    named = {name: data[name] for name in ("trade_id", "expires_at") if name in data}
    terms = replace(
        _with_playable_expiry(wire.convert({"trade_id": _default_trade_id(event), **named}, EventData)),
        side=plain_side(order.side),
        quantity=order.quantity,
        **Instrument.of(order).fields(),
    )
    longest = MAX_ID_LENGTH - len("-1")
    if order.legs and len(terms.trade_id or "") > longest:
        raise InvalidLine(f"A spread's `data.trade_id` may have {longest} characters, since each leg adds its number.")
    return Line(replace(event, data=terms), order)


def _default_trade_id(event: Event) -> str:
    """A trade that has no id takes its event's, cut to the length that a trade's id may have."""
    return event.id[:MAX_ID_LENGTH]


def _set_fields(struct: msgspec.Struct) -> dict[str, Any]:
    """Its fields, less those that encoding leaves out because they have their defaults."""
    return wire.decode(wire.encode(struct), dict[str, Any])
