"""Reading a platform's answers to a plan, a confirm and a cancel.

The API as first published ignored unknown fields. So a platform may use the name of a field that was added later, such
as `message`, for something of another type. Such a field is passed over, and the rest of the answer still counts.
"""

from decimal import Decimal
from typing import Literal, TypeVar

import msgspec

from schemas import wire
from schemas.trading import Cancellation, Execution, OrderProgress, Outcome, Plan

Answer = TypeVar("Answer", Plan, Execution)

LATER_FIELDS = (
    "delayed",
    "order_type",
    "limit_price",
    "stop_price",
    "time_in_force",
    "amount",
    "legs",
    "reserved_buying_power",
    "message",
)


class _Status(msgspec.Struct):
    status: Literal["executed", "working", "partially_filled", "cancelled"]


class _Priced(msgspec.Struct):
    """A plan that the gate holds may lack its price, and a platform's may not."""

    price: Decimal


def read_plan(body: bytes) -> Plan:
    wire.decode(body, _Priced)
    return _without_unusable_later_fields(body, Plan)


def read_outcome(body: bytes) -> Outcome:
    status = wire.decode(body, _Status).status
    if status == "cancelled":
        return wire.decode(body, Cancellation)
    if status != "executed":
        return wire.decode(body, OrderProgress)
    if _has_several_legs(body):  # without its legs, a spread would pass for a trade in its underlying
        return wire.decode(body, Execution)
    return _without_unusable_later_fields(body, Execution)


def _has_several_legs(body: bytes) -> bool:
    legs = wire.decode(body, dict[str, msgspec.Raw]).get("legs", b"[]")
    try:
        return len(wire.decode(legs, list[msgspec.Raw])) > 1
    except msgspec.DecodeError:
        return False


def _without_unusable_later_fields(body: bytes, kind: type[Answer]) -> Answer:
    fields = wire.decode(body, dict[str, msgspec.Raw])
    later = {name: fields.pop(name) for name in LATER_FIELDS if name in fields}
    answer = wire.decode(wire.encode(fields), kind)
    for name, value in later.items():
        try:
            answer = wire.decode(wire.encode(fields | {name: value}), kind)
        except msgspec.DecodeError:
            continue
        fields[name] = value
    return answer
