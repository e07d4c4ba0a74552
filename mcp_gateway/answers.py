"""What the service layer returns, as the JSON text of an answer."""

from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import msgspec
from msgspec.structs import asdict

from portfolio import positions
from portfolio.capping import capped, with_omitted_warning
from portfolio.deadline import Deadline
from portfolio.results import AnyRead, PendingPage, PositionsPage, TradeResult
from schemas import wire
from schemas.groups import AnySnapshot, GroupSnapshot
from schemas.instruments import key_of
from schemas.snapshot import FROM_A_FILE, Position

if TYPE_CHECKING:
    from portfolio.groups.service import AccountOrGroup

LONG_ANSWER_BYTES = 58_000
"""Clients cut off a long answer. Past this size, one that omits positions also omits two fields of each option."""


class EncodedStatus:
    """A snapshot that is encoded once, however often it is read. Each read adds only its age and its source."""

    def __init__(self, snapshot: AnySnapshot, max_positions: int) -> None:
        self.snapshot = snapshot
        fields = _capped(snapshot, max_positions)
        head = {name: fields.pop(name) for name in ("schema_version", "account", "summary", "freshness")}
        # The text before and after the end of `freshness`, where the read's own fields go.
        self._head = text(head).removesuffix("}}")
        self._tail = text(fields).removeprefix("{")

    def of(self, read: AnyRead) -> str:
        return f'{self._head},"age_ms":{read.age_ms},"source":"{read.source}"}},{self._tail}'


_last_encoded: "WeakKeyDictionary[AccountOrGroup, EncodedStatus]" = WeakKeyDictionary()
"""Each service's last snapshot. The keys are weak, so an entry goes when the gateway forgets a token's service."""


async def read_status(service: "AccountOrGroup", deadline: Deadline) -> str:
    """Read the account or the group, and return the answer of `portfolio_status`."""
    read = await service.read(deadline)
    encoded = _last_encoded.get(service)
    if encoded is None or encoded.snapshot is not read.snapshot:
        encoded = EncodedStatus(read.snapshot, service.options.max_positions)
        _last_encoded[service] = encoded
    return encoded.of(read)


def positions_text(read: AnyRead, page: PositionsPage) -> str:
    def with_weight(position: Position) -> dict[str, object]:
        return {**asdict(position), "weight_pct": positions.weight_pct(position, read.snapshot.summary.equity)}

    answer: dict[str, object] = {
        "stock_positions": [with_weight(position) for position in page.stock_positions],
        "option_positions": [with_weight(position) for position in page.option_positions],
        **_when(read),
        "next_offset": page.next_offset,
    }
    snapshot = read.snapshot
    if isinstance(snapshot, GroupSnapshot):
        on_the_page = {*map(key_of, page.stock_positions), *map(key_of, page.option_positions)}
        answer["combined_positions"] = [row for row in snapshot.combined_positions if key_of(row) in on_the_page]
    is_whole = not isinstance(snapshot, GroupSnapshot) or snapshot.is_whole
    if page.not_held and is_whole:  # otherwise the account that is missing may hold them
        answer["not_held"] = page.not_held
    return text(answer)


def pending_text(read: AnyRead, page: PendingPage) -> str:
    return text({"pending_trades": page.pending_trades, **_when(read), "next_offset": page.next_offset})


def trade_text(result: TradeResult) -> str:
    answer = text(result.answer)
    if result.effect is not None:
        answer = f"{answer.removesuffix('}')},{text(result.effect).removeprefix('{')}"
    return answer if result.announced else with_field(answer, "announced", False)


def text(answer: object) -> str:
    return wire.encode(answer).decode()


def with_freshness(answer: msgspec.Struct, read: AnyRead) -> str:
    return with_field(text(answer), "freshness", freshness_of(read))


def with_field(answer: str, name: str, value: object) -> str:
    """Every answer is a JSON object with at least one field, so another can be added without decoding it."""
    return f'{answer.removesuffix("}")},"{name}":{text(value)}}}'


def _when(read: AnyRead) -> dict[str, object]:
    """The fields that say what moment a page is of. A group's or a file's page can mislead without its warnings."""
    snapshot = read.snapshot
    warnings = snapshot.summary.warnings
    if read.source == "history":
        return {"as_of": snapshot.account.as_of, "warnings": warnings, "freshness": freshness_of(read)}
    if isinstance(snapshot, GroupSnapshot) or any(warning.code == FROM_A_FILE for warning in warnings):
        return {"warnings": warnings, "freshness": freshness_of(read)}
    return {"freshness": freshness_of(read)}


def freshness_of(read: AnyRead) -> dict[str, object]:
    return {**asdict(read.snapshot.freshness), "age_ms": read.age_ms, "source": read.source}


def _capped(snapshot: AnySnapshot, most: int) -> dict[str, object]:
    """The snapshot's fields, with no more than `most` positions and as many pending trades. 0 is no limit."""
    snapshot, omitted = capped(snapshot, most)
    if "omitted_positions" in omitted and snapshot.option_positions and len(wire.encode(snapshot)) > LONG_ANSWER_BYTES:
        return {**_with_short_options(snapshot), **omitted}
    return {**asdict(snapshot), **omitted}


def _with_short_options(snapshot: AnySnapshot) -> dict[str, object]:
    """The two fields are left out and not made null, which would say that they are unknown."""
    message = "To keep this answer short, options lack `iv` and `underlying_price`. list_positions has both."
    rows = [asdict(option) for option in snapshot.option_positions]
    for row in rows:
        del row["iv"], row["underlying_price"]
    return {**asdict(with_omitted_warning(snapshot, message)), "option_positions": rows}
