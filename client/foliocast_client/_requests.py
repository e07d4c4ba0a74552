"""The requests that the client makes: to a worker for a snapshot, and to JetStream."""

import asyncio
import uuid
from datetime import UTC, datetime

import msgspec

from foliocast_client import _wire
from foliocast_client._connection import Connection, NoAnswer, NoResponder
from foliocast_client._errors import NatsUnavailable, NoWorker, ReadFailed
from foliocast_client._freshness import CLOCK_SKEW
from foliocast_client._names import Names, account_key
from foliocast_client.structs import Snapshot

RETRY_PAUSES = (0.01, 0.05, 0.25, 0.5, 1.0)
"""Before each new try to store an event, while a cluster has no leader or a worker makes a lost stream anew."""
TRANSIENT_CODES = (10008, 10063, 10158, 10167)
"""A cluster did not store the message, and may do so a moment later."""


class JetStreamError(msgspec.Struct, frozen=True):
    err_code: int = 0
    description: str = ""

    def refusal(self) -> NatsUnavailable:
        return NatsUnavailable(f"JetStream refused a request: {self.description} (error {self.err_code}).")


class JetStreamReply(msgspec.Struct, frozen=True):
    """What the client needs of any of JetStream's replies."""

    error: JetStreamError | None = None
    created: str = ""
    seq: int = 0


async def ask_jetstream(
    connection: Connection, subject: str, body: bytes, timeout: float, headers: dict[str, str] | None = None
) -> JetStreamReply:
    """Raises `NatsUnavailable`."""
    answer = await connection.request(subject, body, timeout, headers)
    try:
        return _wire.decode(answer, JetStreamReply)
    except ValueError:
        raise NatsUnavailable("Something on NATS other than JetStream answered a JetStream request.") from None


async def refresh(
    connection: Connection, names: Names, account_id: str, max_age: float | None, timeout: float
) -> Snapshot:
    """A snapshot that was fresh when this was called. Raises `NatsUnavailable`, `NoWorker` or `ReadFailed`."""
    body = b"" if max_age is None else _wire.encode({"max_age_s": max_age})
    began = datetime.now(UTC)
    try:
        answer = await connection.request(names.refresh(account_id), body, timeout)
    except NoResponder:
        raise NoWorker(
            f"No worker serves the account {account_id!r} in the namespace {names.namespace!r}. "
            "Check both names, and that a worker runs."
        ) from None
    except NoAnswer:
        raise NoWorker(f"No worker answered for the account {account_id!r} within {timeout:g} s.") from None
    try:
        problem = _wire.problem_in(answer)
        if problem is not None:
            raise ReadFailed(problem.message, problem.code, problem.retry_after_s)
        snapshot = Snapshot.from_json(answer)
    except ValueError as error:
        raise ReadFailed(f"The answer for the account {account_id!r} is not a snapshot: {error}.") from None
    if snapshot.account.account_id != account_id:
        raise ReadFailed(f"The answer for the account {account_id!r} is another account's snapshot.")
    overdue = began - snapshot.freshness.fresh_until
    if overdue > CLOCK_SKEW:
        raise ReadFailed(
            f"The worker's snapshot went stale {overdue.total_seconds():.0f} s ago by this machine's clock. "
            "Check that the two machines' clocks agree."
        )
    return snapshot


async def announce(connection: Connection, names: Names, account_id: str, reason: str | None, timeout: float) -> None:
    """Store an `account.changed` event. Raises `NatsUnavailable`."""
    subject = names.trades(account_id)
    event = {
        "specversion": "1.0",
        "id": uuid.uuid4().hex,
        "source": "foliocast/client",
        "type": "account.changed",
        "subject": account_id,
        "time": datetime.now(UTC).isoformat(),
        "data": {} if reason is None else {"reason": reason},
    }
    # Every try has the same id, so the stream keeps only one.
    headers = {
        "Nats-Msg-Id": f"{account_key(account_id)}:{event['id']}",
        "Content-Type": "application/cloudevents+json",
    }
    failure = NatsUnavailable(
        f"No stream stores the events of the namespace {names.namespace!r}. Check it, and that a worker has run."
    )
    loop = asyncio.get_running_loop()
    deadline = loop.time() + timeout
    for pause in (0, *RETRY_PAUSES):
        if pause and loop.time() + pause >= deadline:
            break
        await asyncio.sleep(pause)
        try:
            reply = await ask_jetstream(connection, subject, _wire.encode(event), deadline - loop.time(), headers)
        except NoResponder:
            continue
        except NoAnswer:
            raise NatsUnavailable(f"NATS did not confirm the event within {timeout:g} s. Announce it again.") from None
        if reply.error is None and reply.seq:
            return
        if reply.error is None:
            failure = NatsUnavailable("JetStream did not confirm that it stored the event. Announce it again.")
            continue
        failure = reply.error.refusal()
        if reply.error.err_code not in TRANSIENT_CODES:
            break
    raise failure
