"""What the service layer returns, as the JSON text of an answer."""

from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import msgspec
from msgspec.structs import asdict, replace

from portfolio import pending, positions
from portfolio.deadline import Deadline
from portfolio.results import PendingPage, PositionsPage, SnapshotRead, TradeResult
from schemas import wire
from schemas.snapshot import Notice, Position, Snapshot

if TYPE_CHECKING:
    from portfolio.service import AccountService

LONG_ANSWER_BYTES = 58_000
"""Clients cut off a long answer. Past this size, one that omits positions also omits two fields of each option."""


class EncodedStatus:
    """A snapshot that is encoded once, however often it is read. Each read adds only its age and its source."""

    def __init__(self, snapshot: Snapshot, max_positions: int) -> None:
        self.snapshot = snapshot
        fields = _capped(snapshot, max_positions)
        head = {name: fields.pop(name) for name in ("schema_version", "account", "summary", "freshness")}
        # The text before and after the end of `freshness`, where the read's own fields go.
        self._head = text(head).removesuffix("}}")
        self._tail = text(fields).removeprefix("{")

    def of(self, read: SnapshotRead) -> str:
        return f'{self._head},"age_ms":{read.age_ms},"source":"{read.source}"}},{self._tail}'


_last_encoded: "WeakKeyDictionary[AccountService, EncodedStatus]" = WeakKeyDictionary()
"""Each service's last snapshot. The keys are weak, so an entry goes when the gateway forgets a token's service."""


async def read_status(service: "AccountService", deadline: Deadline) -> str:
    """Read the account, and return the answer of `portfolio_status`."""
    read = await service.read(deadline)
    encoded = _last_encoded.get(service)
    if encoded is None or encoded.snapshot is not read.snapshot:
        encoded = EncodedStatus(read.snapshot, service.options.max_positions)
        _last_encoded[service] = encoded
    return encoded.of(read)


def positions_text(read: SnapshotRead, page: PositionsPage) -> str:
    def with_weight(position: Position) -> dict[str, object]:
        return {**asdict(position), "weight_pct": positions.weight_pct(position, read.snapshot.summary.equity)}

    answer: dict[str, object] = {
        "stock_positions": [with_weight(position) for position in page.stock_positions],
        "option_positions": [with_weight(position) for position in page.option_positions],
        **_when(read),
        "next_offset": page.next_offset,
    }
    if page.not_held:
        answer["not_held"] = page.not_held
    return text(answer)


def pending_text(read: SnapshotRead, page: PendingPage) -> str:
    return text({"pending_trades": page.pending_trades, **_when(read), "next_offset": page.next_offset})


def trade_text(result: TradeResult) -> str:
    if result.announced:
        return text(result.answer)
    # Encoded first, so that the fields which the struct omits stay omitted.
    fields = wire.decode(wire.encode(result.answer), dict[str, msgspec.Raw])
    return text({**fields, "announced": False})


def text(answer: object) -> str:
    return wire.encode(answer).decode()


def with_freshness(answer: msgspec.Struct, read: SnapshotRead) -> str:
    return f'{text(answer).removesuffix("}")},"freshness":{text(freshness_of(read))}}}'


def with_ignored_arguments(answer: str, names: list[str]) -> str:
    """Every answer is a JSON object with at least one field, so another can be added without decoding it."""
    if not names:
        return answer
    return f'{answer.removesuffix("}")},"ignored_arguments":{text(names)}}}'


def _when(read: SnapshotRead) -> dict[str, object]:
    """The fields that say what moment a page is of."""
    if read.source != "history":
        return {"freshness": freshness_of(read)}
    snapshot = read.snapshot
    return {"as_of": snapshot.account.as_of, "warnings": snapshot.summary.warnings, "freshness": freshness_of(read)}


def freshness_of(read: SnapshotRead) -> dict[str, object]:
    return {**asdict(read.snapshot.freshness), "age_ms": read.age_ms, "source": read.source}


def _capped(snapshot: Snapshot, most: int) -> dict[str, object]:
    """The snapshot's fields, with no more than `most` positions and as many pending trades. 0 is no limit."""
    omitted = {}
    position_count = len(snapshot.positions)
    if 0 < most < position_count:
        omitted["omitted_positions"] = position_count - most
        message = (
            f"The {position_count - most:,} smallest of {position_count:,} positions are left out. "
            "The summary covers them all, and list_positions pages through them."
        )
        snapshot = _with_omitted_warning(positions.with_largest_positions(snapshot, most), message)
    pending_count = len(snapshot.pending_trades)
    if 0 < most < pending_count:
        kept = pending.most_important(snapshot.pending_trades, most)
        omitted["omitted_pending"] = pending_count - len(kept)
        message = (
            f"{pending_count - len(kept):,} of {pending_count:,} pending trades are left out. "
            "list_positions with `pending: true` pages through them all."
        )
        snapshot = _with_omitted_warning(replace(snapshot, pending_trades=kept), message)
    if "omitted_positions" in omitted and snapshot.option_positions and len(wire.encode(snapshot)) > LONG_ANSWER_BYTES:
        return {**_with_short_options(snapshot), **omitted}
    return {**asdict(snapshot), **omitted}


def _with_short_options(snapshot: Snapshot) -> dict[str, object]:
    """The two fields are left out and not made null, which would say that they are unknown."""
    message = "To keep this answer short, options lack `iv` and `underlying_price`. list_positions has both."
    rows = [asdict(option) for option in snapshot.option_positions]
    for row in rows:
        del row["iv"], row["underlying_price"]
    return {**asdict(_with_omitted_warning(snapshot, message)), "option_positions": rows}


def _with_omitted_warning(snapshot: Snapshot, message: str) -> Snapshot:
    warnings = [*snapshot.summary.warnings, Notice("omitted", message)]
    return replace(snapshot, summary=replace(snapshot.summary, warnings=warnings))
