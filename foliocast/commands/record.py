"""`foliocast record`: writes the stream's events and the history's prices to a file that can be replayed."""

import heapq
import logging
import time
from functools import partial
from pathlib import Path

from backends.http import HttpPool
from database.access import Database
from foliocast.bootstrap import wiring
from foliocast.playback.dry_run import playable_lines
from foliocast.recordings import rewind
from foliocast.recordings.lines import Line
from foliocast.recordings.origins import Origin, OwnBackends
from foliocast.settings import Settings
from foliocast.stack.client import StackClient
from foliocast.terminal import json_lines
from portfolio.deadline import Deadline
from portfolio.origin_check import ADVICE
from runtime.files import ORDINARY, write_atomically
from schemas.errors import CommandFailed, Failure, NatsUnavailable, printable
from schemas.refresh import RefreshRequest
from schemas.rules.history.times import When, as_start
from schemas.snapshot import Snapshot
from schemas.times import UtcTime
from snapshot_store import NatsConnection, NatsStore

log = logging.getLogger(__name__)

REFRESH_TRIES = 3
HISTORY_SECONDS = 20


async def record(settings: Settings, path: Path, account_id: str | None, when: When | None) -> None:
    since = None if when is None else as_start(when, UtcTime.at(time.time()))
    stack_client = StackClient(settings)
    running = await stack_client.settings()
    store = NatsStore(NatsConnection(wiring.nats_options(running), "gateway"))
    pool = HttpPool()
    database = wiring.database(running)
    timeout = settings.service.timeout
    await store.connection.open()
    try:
        chosen_ids = await _accounts_to_record(store, account_id)
        # A recording needs only NATS, so the settings may name no backend, or one without its token.
        reachable = [
            each for each in running.accounts if not each.speaks_platform_api or (each.url and each.platform_token)
        ]
        own_backends = OwnBackends([wiring.backend(account, pool) for account in reachable], timeout)
        await own_backends.identify()
        recordings = []
        for chosen_id in chosen_ids:
            snapshot = await _own_snapshot(store, own_backends, chosen_id, timeout)
            messages = [message async for message in store.events(chosen_id)]
            events = rewind.events_shown_by(snapshot, messages, since)
            recording = await _with_history(database, snapshot, events, since, timeout) if database else None
            recordings.append(recording or playable_lines(rewind.recording(snapshot, events)))
    finally:
        await store.connection.close()
        await pool.close()
        if database:
            await database.close()
    # Merging keeps each account's lines in their order, even where a clock was set back between two of them.
    lines = list(heapq.merge(*recordings, key=lambda line: line.event.time))
    _write(path, lines)
    noun = "line" if len(lines) == 1 else "lines"
    print(printable(f"Wrote {len(lines):,} {noun} to {path}.", 1000))


async def _with_history(
    database: Database, snapshot: Snapshot, events: list[Line], since: UtcTime | None, timeout: float
) -> list[Line] | None:
    """The account's recording. None if the history cannot be used, so that the events alone must do."""
    from foliocast.recordings.from_history import with_history  # only now, since these load SQLAlchemy
    from portfolio.history.consulting import consult

    question = partial(with_history, events=events, since=since)
    try:
        lines = await consult(database, snapshot, question, Deadline.after(max(timeout, HISTORY_SECONDS)), waits=True)
        return playable_lines(rewind.recording(snapshot, lines))
    except (Failure, CommandFailed) as error:
        log.warning("%r is recorded without the history's prices and cash. %s", snapshot.account.account_id, error)
        return None


async def _accounts_to_record(store: NatsStore, account_id: str | None) -> list[str]:
    """The named account, or all that have a snapshot."""
    known = await store.account_ids()
    if account_id is None and known:
        return known
    if account_id in known:
        return [account_id]
    listing = printable(", ".join(known)) or "none"
    raise CommandFailed(f"The bucket has no such account to record. It has: {listing}. Is its worker running?")


async def _own_snapshot(store: NatsStore, own_backends: OwnBackends, account_id: str, timeout: float) -> Snapshot:
    """A verified snapshot. Raises `CommandFailed` if it is of another backend's account of the same id."""
    snapshot = await _verified_snapshot(store, account_id, RefreshRequest(), timeout)
    origin = await own_backends.check(snapshot)
    if origin is Origin.DIFFERS:
        # The snapshot may only have been older than the direct read.
        snapshot = await _verified_snapshot(store, account_id, RefreshRequest(max_age_s=0), timeout)
        origin = await own_backends.check(snapshot)
    if origin in (Origin.FOREIGN, Origin.DIFFERS):
        message = f"The snapshot of {printable(account_id)} is built from another backend, so nothing was recorded."
        if origin is Origin.DIFFERS:
            message += " (Or the account has changed since; run this again, with its worker running, to tell.)"
        raise CommandFailed(f"{message} {ADVICE}")
    if origin is Origin.UNKNOWN:
        log.warning("%r is recorded, but nothing shows that it is from a backend that the settings name.", account_id)
    return snapshot


async def _verified_snapshot(store: NatsStore, account_id: str, request: RefreshRequest, timeout: float) -> Snapshot:
    """A current snapshot from a worker, or else the stored one. An unverified one could give a wrong opening line."""
    for _ in range(REFRESH_TRIES):
        try:
            result = await store.refresh(account_id, request, timeout)
        except NatsUnavailable:
            continue
        if isinstance(result, Snapshot):
            if result.freshness.verified:
                return result
            request = RefreshRequest(max_age_s=0)
    stored = (await store.read(account_id)).value
    if stored is not None and stored.freshness.verified:
        log.warning("No worker can refresh %r, so its recording ends at %s.", account_id, stored.freshness.built_at)
        return stored
    raise CommandFailed(f"There is no verified snapshot of {printable(account_id)} to work back from. Try again.")


def _write(path: Path, lines: list[Line]) -> None:
    """An existing file is replaced only by a whole recording."""
    content = b"".join(json_lines.escaped(line.encoded()) for line in lines)
    try:
        if path.is_file():
            write_atomically(path, content, mode=ORDINARY)
        else:
            path.write_bytes(content)  # a new file, or a device or a pipe, which cannot be replaced
    except OSError as error:
        raise CommandFailed(f"Cannot write {path}: {error.strerror}.") from None
