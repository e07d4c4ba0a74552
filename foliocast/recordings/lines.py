"""Reading a recording, a line at a time, as people write one."""

import logging
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date
from decimal import Decimal
from functools import partial
from pathlib import Path
from typing import Any

import msgspec

from schemas import wire
from schemas.errors import CommandFailed, Failure, printable
from schemas.events import Event
from schemas.instruments import Instrument, OptionType
from schemas.rules import arguments
from schemas.rules.order_validation import names_option
from schemas.snapshot import Id

log = logging.getLogger(__name__)

MAX_LINE_LENGTH = 8 * 2**20
MAX_AMOUNT = 10**12
OPENED = "account.opened"
TYPES = (OPENED, "account.changed", "trade.planned", "trade.executed", "trade.cancelled", "trade.expired")


class Impossible(Exception):
    """A line cannot be read or cannot have happened. The message gives the cause."""


class OpeningPosition(wire.Record, frozen=True, kw_only=True, omit_defaults=True):
    symbol: Id
    option_type: OptionType | None = None
    strike: Decimal | None = None
    expiration: date | None = None
    quantity: Decimal
    avg_price: Decimal
    current_price: Decimal | None = None


class Opening(wire.Record, frozen=True, kw_only=True):
    balance: Decimal
    starting_balance: Decimal | None = None
    stock_positions: list[OpeningPosition] = []  # noqa: RUF012 (msgspec copies it)
    option_positions: list[OpeningPosition] = []  # noqa: RUF012


@dataclass(frozen=True)
class Line:
    event: Event
    opening: Opening | None = None

    def encoded(self) -> bytes:
        return wire.encode({**msgspec.structs.asdict(self.event), "data": self.opening or self.event.data}) + b"\n"


def read(path: Path) -> Iterator[tuple[int, Line]]:
    """Each line that is not blank, with its number. Raises `CommandFailed`."""
    try:
        with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
            for number, text in enumerate(iter(partial(file.readline, MAX_LINE_LENGTH + 1), ""), 1):
                if len(text) > MAX_LINE_LENGTH:
                    raise at(path, number, f"The line is over {MAX_LINE_LENGTH:,} characters.")
                if text.strip():
                    try:
                        line = parse(text, f"line-{number}")
                    except Impossible as error:
                        raise at(path, number, error) from None
                    if line.event.type not in TYPES:
                        log.warning(
                            "%s", at(path, number, f"The type {line.event.type!r} is unknown: nothing is applied.")
                        )
                    yield number, line
    except OSError as error:
        raise CommandFailed(f"Cannot read {path}: {error.strerror}.") from None


def at(path: Path, number: int, cause: object) -> CommandFailed:
    return CommandFailed(printable(f"{path}, line {number}: {cause}", 1000))


def parse(text: str, default_id: str) -> Line:
    try:
        fields = _tidy(wire.decode(text.strip().encode(), dict[str, Any]))
        data = _tidy(fields.pop("data", {}))
        fields = {"id": default_id, "source": "foliocast/recording", **fields}
        if fields.get("type") == OPENED:
            return Line(wire.convert(fields, Event), _opening(data))
        is_trade = fields.get("type") in TYPES[2:]
        kept = _terms(data) if is_trade else {"reason": data["reason"]} if type(data.get("reason")) is str else {}
        return Line(_complete(wire.convert({**fields, "data": kept}, Event)))
    except UnicodeError:
        raise Impossible("The line is not UTF-8 text. Save the file as UTF-8.") from None
    except (msgspec.DecodeError, Failure) as error:
        raise Impossible(f"{str(error).rstrip('.')}.") from None


def _tidy(fields: object) -> dict[str, Any]:
    """Letter case and stray spaces do not count, a null is an absence, and an id may be a number."""
    if not isinstance(fields, dict):
        raise Impossible("`data` and each position in it must be a JSON object.")
    tidy = {name.strip().lower(): value for name, value in fields.items() if not arguments.absent(value)}
    for name, value in tidy.items():
        if name in ("type", "side", "option_type") and isinstance(value, str):
            tidy[name] = value.strip().lower()
        elif name in ("id", "trade_id", "subject") and type(value) is int:
            tidy[name] = str(value)
        elif name == "symbol" and isinstance(value, str):
            tidy[name] = value.strip().upper()
    return tidy


def _terms(data: dict[str, Any]) -> dict[str, Any]:
    if names_option(data):
        data["strike"] = arguments.strike("strike", data["strike"])
        data["expiration"] = arguments.day("expiration", data["expiration"])
    return data


def _complete(event: Event) -> Event:
    if event.type not in ("trade.planned", "trade.executed"):
        return event
    data = event.data
    for name in "symbol", "side", "quantity", "price":
        if getattr(data, name) is None:
            raise Impossible(f"`data.{name}` is missing.")
    _check_amount("quantity", data.quantity, positive=True)
    _check_amount("price", data.price)
    return msgspec.structs.replace(event, data=msgspec.structs.replace(data, trade_id=data.trade_id or event.id[:200]))


def _opening(data: dict[str, Any]) -> Opening:
    for name in "stock_positions", "option_positions":
        if isinstance(rows := data.get(name), list):
            data[name] = [_terms(_tidy(row)) for row in rows]
    opening, seen = wire.convert(data, Opening), set()
    _check_amount("balance", abs(opening.balance))
    for is_option, positions in enumerate([opening.stock_positions, opening.option_positions]):
        for position in positions:
            if (instrument := Instrument.of(position)) in seen:
                raise Impossible(f"{instrument} is listed twice.")
            if instrument.is_option != is_option:
                raise Impossible(f"{instrument}: only `option_positions` have option_type, strike and expiration.")
            seen.add(instrument)
            _check_amount("quantity", abs(position.quantity))
            _check_amount("avg_price", position.avg_price)
            _check_amount("current_price", position.current_price)
    return opening


def _check_amount(name: str, amount: Decimal | None, *, positive: bool = False) -> None:
    if amount is not None and (not 0 <= amount < MAX_AMOUNT or (positive and not amount)):
        least = "above 0" if positive else "at least 0"
        raise Impossible(f"`{name}` must be {least} and below {MAX_AMOUNT:,}, not {amount:f}.")
