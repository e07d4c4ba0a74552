"""What the service layer returns, as the JSON text of an answer."""

from typing import TYPE_CHECKING
from weakref import WeakKeyDictionary

import msgspec
from msgspec.structs import asdict, replace

from portfolio.deadline import Deadline
from portfolio.positions import with_largest_positions
from portfolio.results import PositionsPage, SnapshotRead, TradeResult
from schemas import wire
from schemas.snapshot import Notice, Snapshot

if TYPE_CHECKING:
    from portfolio.service import AccountService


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
    answer = {
        "stock_positions": page.stock_positions,
        "option_positions": page.option_positions,
        "freshness": {**asdict(read.snapshot.freshness), "age_ms": read.age_ms, "source": read.source},
        "next_offset": page.next_offset,
    }
    return text(answer)


def trade_text(result: TradeResult) -> str:
    if result.announced:
        return text(result.answer)
    # Encoded first, so that the fields which the struct omits stay omitted.
    fields = wire.decode(wire.encode(result.answer), dict[str, msgspec.Raw])
    return text({**fields, "announced": False})


def text(answer: object) -> str:
    return wire.encode(answer).decode()


def _capped(snapshot: Snapshot, most: int) -> dict[str, object]:
    """The snapshot's fields, with no more than `most` positions. 0 is no limit."""
    count = len(snapshot.stock_positions) + len(snapshot.option_positions)
    if most == 0 or count <= most:
        return asdict(snapshot)
    omitted = count - most
    notice = Notice(
        "omitted",
        f"The {omitted:,} smallest of {count:,} positions are left out. The summary covers them all, "
        "and list_positions pages through them.",
    )
    summary = replace(snapshot.summary, warnings=[*snapshot.summary.warnings, notice])
    capped = replace(with_largest_positions(snapshot, most), summary=summary)
    return {**asdict(capped), "omitted_positions": omitted}
