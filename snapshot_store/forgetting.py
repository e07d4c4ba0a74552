"""Finding and removing all that NATS holds of one account. Nothing here creates a stream."""

import contextlib
from typing import Literal, NamedTuple

import msgspec
from nats.js.errors import NotFoundError

from schemas import wire
from schemas.leases import CheckedCredentials
from schemas.names import account_key
from snapshot_store import layout, messages
from snapshot_store.connection import NatsConnection, NoAnswer, NoResponder

Kind = Literal["snapshots", "events", "private"]


class StoredSubject(NamedTuple):
    """One of an account's subjects, and how many messages its stream has of it."""

    kind: Kind
    stream: str
    subject: str
    messages: int


async def is_served(connection: NatsConnection, account_id: str) -> bool:
    """Whether a worker listens for the account's refresh requests."""
    subject = connection.options.names.refresh(account_id)
    try:
        # NATS says at once if nobody listens, so silence is a worker that is busy.
        with contextlib.suppress(NoAnswer), connection.raising_if_denied(subject):
            await connection.request(subject, b"?")  # which a worker refuses, without calling the backend
    except NoResponder:
        return False
    return True


async def find(connection: NatsConnection, account_id: str) -> list[StoredSubject]:
    names = connection.options.names
    key = account_key(account_id)
    found = [
        *await _in_bucket(connection, "snapshots", names.bucket, key),
        *await _in_stream(connection, "events", names.stream, names.trades(account_id)),
        *await _in_bucket(connection, "private", names.leases, key),
    ]
    for plans in await _in_bucket(connection, "private", names.plans, "*"):
        # Its key is the backend's digest, `_`, and the account's key.
        if plans.subject.rpartition(".")[2].partition("_")[2] == key:
            found.append(plans)
    for check in await _in_bucket(connection, "private", names.tokens, "*"):
        if await _checked_account(connection, check) == account_id:
            found.append(check)
    return found


async def remove(connection: NatsConnection, stored: StoredSubject) -> None:
    if stored.kind == "events":
        await _delete_each(connection, stored)
    else:  # a bucket lets no single message be deleted
        await _purge(connection, stored)


async def _delete_each(connection: NatsConnection, stored: StoredSubject) -> None:
    """After a purge of one subject, nats-server 2.9.10 skips the undelivered events of all other accounts too."""
    prefix = f"{connection.options.api_prefix}.STREAM.MSG"
    seq = 0
    for _ in range(stored.messages):
        with connection.raising_if_denied(f"{prefix}.GET.{stored.stream}"):
            message = await messages.following(connection, stored.stream, stored.subject, seq)
        if message is None:
            return
        seq = message.seq
        with connection.raising_if_denied(f"{prefix}.DELETE.{stored.stream}"), connection.guarded():
            await connection.jetstream().delete_msg(stored.stream, seq)


async def _purge(connection: NatsConnection, stored: StoredSubject) -> None:
    request = f"{connection.options.api_prefix}.STREAM.PURGE.{stored.stream}"
    with connection.raising_if_denied(request), connection.guarded():
        await connection.jetstream().purge_stream(stored.stream, subject=stored.subject)


async def _in_bucket(connection: NatsConnection, kind: Kind, bucket: str, key: str) -> list[StoredSubject]:
    return await _in_stream(connection, kind, layout.stream_of(bucket), layout.subject_of(bucket, key))


async def _in_stream(connection: NatsConnection, kind: Kind, stream: str, subjects: str) -> list[StoredSubject]:
    request = f"{connection.options.api_prefix}.STREAM.INFO.{stream}"
    with connection.raising_if_denied(request), connection.guarded():
        try:
            info = await connection.jetstream().stream_info(stream, subjects_filter=subjects)
        except NotFoundError:
            return []
    return [StoredSubject(kind, stream, subject, count) for subject, count in (info.state.subjects or {}).items()]


async def _checked_account(connection: NatsConnection, check: StoredSubject) -> str | None:
    """None if the record has lapsed, or is no check of a token."""
    with connection.raising_if_denied(f"{connection.options.api_prefix}.STREAM.MSG.GET.{check.stream}"):
        message = await messages.last(connection, check.stream, check.subject, messages.Message)
    if message is None:
        return None
    try:
        return wire.decode(message.data, CheckedCredentials).account_id
    except msgspec.DecodeError:
        return None
