"""`foliocast record`."""

import contextlib
import logging
import tempfile
from pathlib import Path

from foliocast.bootstrap import wiring
from foliocast.recordings import rewind
from foliocast.recordings.lines import Impossible, Line
from foliocast.recordings.player import Player
from foliocast.settings import Settings
from foliocast.stack.client import StackClient
from paper_backend import database
from runtime.files import ORDINARY, write_atomically
from schemas.errors import CommandFailed, NatsUnavailable, printable
from schemas.refresh import RefreshRequest
from schemas.snapshot import Snapshot
from schemas.times import UtcTime
from snapshot_store import NatsConnection, NatsStore

log = logging.getLogger(__name__)


async def record(settings: Settings, path: Path, account_id: str | None, since: UtcTime | None) -> None:
    stack_client = StackClient(settings)
    store = NatsStore(NatsConnection(wiring.nats_options(await stack_client.settings()), "gateway"))
    await store.connection.open()
    try:
        known = await store.account_ids()
        if not known or account_id not in (None, *known):
            has = printable(", ".join(known)) or "none"
            raise CommandFailed(f"The bucket has no such account to record. It has: {has}. Is its worker running?")
        lines = []
        for name in [account_id] if account_id else known:
            snapshot = await _verified_snapshot(store, name, settings.service.timeout)
            messages = [message async for message in store.events(name)]
            lines += rewind.recording(snapshot, rewind.shown_by(snapshot, messages, since))
    finally:
        await store.connection.close()
    lines = _playable(sorted(lines, key=lambda line: line.event.time))
    _write(path, lines)
    print(printable(f"Wrote {len(lines):,} line{'s' * (len(lines) > 1)} to {path}.", 1000))


async def _verified_snapshot(store: NatsStore, account_id: str, timeout: float) -> Snapshot:
    request = RefreshRequest()
    for _ in range(3):
        try:
            result = await store.refresh(account_id, request, timeout)
        except NatsUnavailable:
            continue
        if isinstance(result, Snapshot):
            if result.freshness.verified:
                return result
            request = RefreshRequest(max_age_s=0)
    if (stored := (await store.read(account_id)).value) and stored.freshness.verified:
        log.warning("No worker can refresh %r, so its recording ends at %s.", account_id, stored.freshness.built_at)
        return stored
    raise CommandFailed(f"There is no verified snapshot of {printable(account_id)} to work back from. Try again.")


def _playable(lines: list[Line]) -> list[Line]:
    """Rehearse the replay. A plan that a paper account would refuse moved no money, so it becomes a bare signal."""
    with tempfile.TemporaryDirectory() as folder:
        db = database.connect(Path(folder) / "rehearsal.db", durable=False)
        with contextlib.closing(db):
            player = Player(db)
            return [_rehearsed(player, line) for line in lines]


def _rehearsed(player: Player, line: Line) -> Line:
    try:
        player.apply(line)
    except Impossible as error:
        if line.opening or line.event.type == "trade.executed":
            raise CommandFailed(printable(f"The event {line.event.id} could not be replayed: {error}")) from None
        return Line(rewind.as_signal(line.event))
    return line


def _write(path: Path, lines: list[Line]) -> None:
    """An existing file is replaced only by a whole recording."""
    content = b"".join(line.encoded() for line in lines)
    try:
        if path.is_file():
            write_atomically(path, content, mode=ORDINARY)
        else:
            path.write_bytes(content)  # a new file, or a device or a pipe, which cannot be replaced
    except OSError as error:
        raise CommandFailed(f"Cannot write {path}: {error.strerror}.") from None
