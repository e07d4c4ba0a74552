"""Reading a recording, a line at a time. People write them by hand, so harmless differences are accepted."""

import logging
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from pathlib import Path
from typing import Any

import msgspec

from foliocast.recordings import keys
from foliocast.recordings.repeats import RepeatChecker
from schemas import wire
from schemas.errors import CommandFailed, Failure, printable
from schemas.events import Event, EventData
from schemas.instruments import Instrument, OptionType
from schemas.rules import arguments
from schemas.rules.holdings import Ticket
from schemas.rules.order_validation import names_option
from schemas.snapshot import MAX_ID_LENGTH, Id

log = logging.getLogger(__name__)

MAX_LINE_LENGTH = 8 * 2**20
MAX_AMOUNT = 10**12
MAX_SAME_WARNINGS = 10
POSITION_LISTS = ("stock_positions", "option_positions")
OPENED = "account.opened"
TRADE_TYPES = ("trade.planned", "trade.executed", "trade.cancelled", "trade.expired")
KNOWN_TYPES = (OPENED, "account.changed", *TRADE_TYPES)


class InvalidLine(Exception):
    """A line cannot be read or cannot have happened. The message gives the cause."""


class OpeningPosition(wire.Record, frozen=True, kw_only=True, omit_defaults=True):
    """A stock or an option that an account holds when its recording begins."""

    symbol: Id
    option_type: OptionType | None = None
    strike: Decimal | None = None
    expiration: date | None = None
    quantity: Decimal
    avg_price: Decimal
    current_price: Decimal | None = None


class Opening(wire.Record, frozen=True, kw_only=True):
    """The `data` of an `account.opened` line: the account when its recording begins."""

    balance: Decimal
    starting_balance: Decimal | None = None
    stock_positions: list[OpeningPosition] = []  # noqa: RUF012 (msgspec copies it)
    option_positions: list[OpeningPosition] = []  # noqa: RUF012


@dataclass(frozen=True)
class Line:
    """One line of a recording. Only an `account.opened` line has an `opening`."""

    event: Event
    opening: Opening | None = None

    def encoded(self) -> bytes:
        fields = msgspec.structs.asdict(self.event)
        if self.opening is not None:
            fields["data"] = self.opening
        return wire.encode(fields) + b"\n"


def read(path: Path) -> Iterator[tuple[int, Line]]:
    """Each line that is not blank, with its number. Likely slips are logged as warnings. Raises `CommandFailed`."""
    warnings = _WarningLog(path)
    repeats = RepeatChecker()
    for number, text in _numbered_texts(path):
        if len(text) > MAX_LINE_LENGTH:
            raise CommandFailed(with_location(path, number, f"The line is over {MAX_LINE_LENGTH:,} characters."))
        if not text.strip():
            continue
        try:
            fields = _decoded(text)
            # A mistyped key may be why the line is invalid, so it is reported first.
            warnings.add(number, keys.repeated_key_warnings(text))
            warnings.add(number, _slips(fields))
            line = _line(fields, default_id=f"line-{number}")
        except InvalidLine as error:
            raise CommandFailed(with_location(path, number, str(error))) from None
        opening = b"" if line.opening is None else wire.encode(line.opening)
        warnings.add(number, repeats.warnings(number, line.event, opening))
        yield number, line


class _WarningLog:
    """Logs each warning with its line, but the same one for only a few lines."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._counts: Counter[str] = Counter()

    def add(self, number: int, warnings: Iterable[str]) -> None:
        for warning in warnings:
            self._counts[warning] += 1
            if self._counts[warning] < MAX_SAME_WARNINGS:
                log.warning("%s", with_location(self._path, number, warning))
            elif self._counts[warning] == MAX_SAME_WARNINGS:
                log.warning("%s", with_location(self._path, number, f"{warning} Later lines like it are not named."))


def with_location(path: Path, number: int, message: str) -> str:
    """The message, after the file and the line that it is about."""
    return printable(f"{path}, line {number}: {message}", 1000)


def parse(text: str, default_id: str) -> Line:
    """Raises `InvalidLine`."""
    return _line(_decoded(text), default_id)


def _decoded(text: str) -> dict[str, Any]:
    try:
        return wire.decode(text.strip().encode(), dict[str, Any])
    except UnicodeError:
        raise InvalidLine("The line is not UTF-8 text. Save the file as UTF-8.") from None
    except msgspec.DecodeError as error:
        raise InvalidLine(f"{str(error).rstrip('.')}.") from None


def _line(decoded: dict[str, Any], default_id: str) -> Line:
    fields = {"id": default_id, "source": "foliocast/recording", **_normalized(decoded)}
    data = _normalized(fields.pop("data", {}))
    try:
        if fields.get("type") == OPENED:
            return Line(wire.convert(fields, Event), _opening(data))
        return Line(_event(fields, data))
    except (msgspec.DecodeError, Failure) as error:
        raise InvalidLine(f"{str(error).rstrip('.')}.") from None


def _slips(decoded: dict[str, Any]) -> Iterator[str]:
    """Warnings about what a replay would ignore or misread in the line."""
    yield from keys.key_warnings(decoded, keys.LINE)
    fields = _normalized(decoded)
    kind = fields.get("type")
    data = fields.get("data", {})
    if isinstance(kind, str) and kind not in KNOWN_TYPES:
        meant = keys.closest(kind, KNOWN_TYPES)
        advice = f"Did you mean {meant!r}?" if meant else f"The types are: {', '.join(KNOWN_TYPES)}."
        yield f"The type {kind!r} is unknown: nothing is applied. {advice}"
    if not isinstance(data, dict):
        return
    if kind in TRADE_TYPES:
        yield from keys.key_warnings(data, keys.TRADE, "data.")
    elif kind == OPENED:
        yield from keys.key_warnings(data, keys.OPENING, "data.")
        for name, rows in _normalized(data).items():
            if name in POSITION_LISTS and isinstance(rows, list):
                for index, row in enumerate(rows):
                    if isinstance(row, dict):
                        yield from keys.key_warnings(row, keys.POSITION, f"data.{name}[{index}].")


def ticket_from_event(event: Event) -> Ticket:
    """The terms of a planned or an executed trade, which `parse` has found complete."""
    data = event.data
    assert data.trade_id and data.symbol and data.side and data.quantity and data.price is not None
    instrument = Instrument(data.symbol, data.option_type, data.strike, data.expiration)
    return Ticket(data.trade_id, instrument, data.side, data.quantity, data.price)


def _numbered_texts(path: Path) -> Iterator[tuple[int, str]]:
    """A line is cut just past the limit, so that one which is too long is never held in memory whole."""
    try:
        # Bytes that are not UTF-8 are let through, so that `parse` can refuse them with their line's number.
        with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
            texts = iter(lambda: file.readline(MAX_LINE_LENGTH + 1), "")
            yield from enumerate(texts, start=1)
    except OSError as error:
        raise CommandFailed(f"Cannot read {path}: {error.strerror}.") from None


def _normalized(fields: object) -> dict[str, Any]:
    """Letter case and stray spaces do not count, a null is an absence, and an id may be a number."""
    if not isinstance(fields, dict):
        raise InvalidLine("`data` and each position in it must be a JSON object.")
    result = {name.strip().lower(): value for name, value in fields.items() if not arguments.absent(value)}
    for name, value in result.items():
        if name in ("type", "side", "option_type") and isinstance(value, str):
            result[name] = value.strip().lower()
        elif name in ("id", "trade_id", "subject") and type(value) is int:  # isinstance would also take a bool
            result[name] = str(value)
        elif name == "symbol" and isinstance(value, str):
            result[name] = value.strip().upper()
    return result


def _with_option_fields_parsed(data: dict[str, Any]) -> dict[str, Any]:
    if not names_option(data):
        return data
    return {
        **data,
        "strike": arguments.strike("strike", data["strike"]),
        "expiration": arguments.day("expiration", data["expiration"]),
    }


def _event(fields: dict[str, Any], data: dict[str, Any]) -> Event:
    """Only a trade's data is applied. Any other event keeps just its `reason`, so the rest cannot make it invalid."""
    if fields.get("type") in TRADE_TYPES:
        kept = _with_option_fields_parsed(data)
    elif isinstance(data.get("reason"), str):
        kept = {"reason": data["reason"]}
    else:
        kept = {}
    event = wire.convert({**fields, "data": kept}, Event)
    if event.type in ("trade.planned", "trade.executed"):
        _check_terms(event.data)
        return _with_trade_id(event)
    return event


def _check_terms(data: EventData) -> None:
    for name in "symbol", "side", "quantity", "price":
        if getattr(data, name) is None:
            raise InvalidLine(f"`data.{name}` is missing.")
    _check_amount("quantity", data.quantity, positive=True)
    _check_amount("price", data.price)


def _with_trade_id(event: Event) -> Event:
    """A trade that has no id takes its event's, cut to the length that a trade's id may have."""
    data = msgspec.structs.replace(event.data, trade_id=event.data.trade_id or event.id[:MAX_ID_LENGTH])
    return msgspec.structs.replace(event, data=data)


def _opening(data: dict[str, Any]) -> Opening:
    for name in POSITION_LISTS:
        rows = data.get(name)
        if isinstance(rows, list):
            data[name] = [_with_option_fields_parsed(_normalized(row)) for row in rows]
    opening = wire.convert(data, Opening)
    _check_amount("balance", abs(opening.balance))
    _check_amount("starting_balance", abs(opening.starting_balance or Decimal(0)))
    seen: set[Instrument] = set()
    for positions, are_options in (opening.stock_positions, False), (opening.option_positions, True):
        for position in positions:
            instrument = Instrument.of(position)
            if instrument in seen:
                raise InvalidLine(f"{instrument} is listed twice.")
            if instrument.is_option != are_options:
                raise InvalidLine(f"{instrument}: only `option_positions` have option_type, strike and expiration.")
            seen.add(instrument)
            _check_amount("quantity", abs(position.quantity))
            _check_amount("avg_price", position.avg_price)
            _check_amount("current_price", position.current_price)
    return opening


def _check_amount(name: str, amount: Decimal | None, *, positive: bool = False) -> None:
    if amount is None:
        return
    too_small = amount <= 0 if positive else amount < 0
    if too_small or amount >= MAX_AMOUNT:
        least = "above 0" if positive else "at least 0"
        raise InvalidLine(f"`{name}` must be {least} and below {MAX_AMOUNT:,}, not {amount:f}.")
