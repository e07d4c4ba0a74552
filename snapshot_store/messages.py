"""The two JetStream requests that everything else is made of: getting one message, and storing one.

They are made by hand because nats-py's KV calls take a deleted bucket for a missing key, and may be answered by a
replica that is behind. These always reach the leader, and create the stream if it is gone.
"""

import asyncio
from typing import Generic, TypeVar

import msgspec

from runtime.backoff import Backoff
from schemas.errors import NatsUnavailable
from snapshot_store import layout, refusals
from snapshot_store.connection import NatsConnection, NoAnswer, NoResponder

BACKOFF = Backoff(first=0.002, longest=0.25)
"""A message that is in flight in a cluster lands within milliseconds, and an election takes seconds."""


class _NotStoredYet(NatsUnavailable):
    """The message was not stored, and sending it again may store it."""


class Head(msgspec.Struct):
    """A stored message without its body."""

    seq: int
    time: str


class Message(Head):
    """A stored message."""

    data: bytes = b""


M = TypeVar("M", bound=Head)


class _Error(msgspec.Struct):
    err_code: int = 0
    description: str = ""


class _Reply(msgspec.Struct, Generic[M]):
    message: M | None = None
    error: _Error | None = None
    seq: int = 0
    """In the answer to a write, where the message is stored."""


_DECODERS = {Head: msgspec.json.Decoder(_Reply[Head]), Message: msgspec.json.Decoder(_Reply[Message])}


async def last(connection: NatsConnection, stream: str, subject: str, kind: type[M]) -> M | None:
    """The subject's newest message. Ask for a `Head` to leave its body undecoded."""
    return await _get(connection, stream, {"last_by_subj": subject}, kind)


async def following(connection: NatsConnection, stream: str, subject: str, seq: int) -> Message | None:
    """The subject's first message after `seq`."""
    return await _get(connection, stream, {"seq": seq + 1, "next_by_subj": subject}, Message)


async def _get(connection: NatsConnection, stream: str, which: dict[str, str | int], kind: type[M]) -> M | None:
    subject = f"{connection.options.api_prefix}.STREAM.MSG.GET.{stream}"
    body = msgspec.json.encode(which)
    await layout.ensure_safe_to_read(connection, stream)
    try:
        reply = _parse(await connection.request(subject, body), kind)
        if reply.error and reply.error.err_code == refusals.NO_STREAM:
            await layout.ensure(connection, stream)
            reply = _parse(await connection.request(subject, body), kind)
    except NoResponder:
        raise refusals.no_jetstream(connection.options.address, connection.options.domain) from None
    if reply.error and reply.error.err_code != refusals.NO_MESSAGE:
        raise refusals.refused(reply.error.err_code, reply.error.description)
    return reply.message


async def put(
    connection: NatsConnection, stream: str, subject: str, body: bytes, headers: dict[str, str] | None = None
) -> bool:
    """Store a message. False if an expectation in `headers` failed.

    While JetStream says that it has not stored the message yet, it is sent again, for up to the connection's time-out.
    """
    loop = asyncio.get_running_loop()
    deadline = loop.time() + connection.timeout
    failures = 0
    while True:
        try:
            return await _put_once(connection, stream, subject, body, headers)
        except _NotStoredYet:
            failures += 1
            pause = BACKOFF.pause(failures)
            if loop.time() + pause > deadline:
                raise
        await asyncio.sleep(pause)


async def _put_once(
    connection: NatsConnection, stream: str, subject: str, body: bytes, headers: dict[str, str] | None
) -> bool:
    try:
        reply = _parse(await connection.request(subject, body, headers), Head)
    except NoResponder:
        # The stream is missing, or it is electing a leader, or this node has not yet heard of the one it has.
        await layout.ensure(connection, stream)
        raise _NotStoredYet(f"The stream {stream} has no leader, or does not take its subjects.") from None
    except NoAnswer:
        raise refusals.unconfirmed(connection.options.address) from None
    if reply.error is None:
        if reply.seq == 0:  # nats-server 2.10's answer while a message with the same id is in flight
            raise _NotStoredYet("JetStream did not confirm that it stored a message.")
        return True
    if reply.error.err_code in refusals.CONFLICTS:
        return False
    refusal = refusals.refused(reply.error.err_code, reply.error.description)
    if reply.error.err_code in refusals.TRANSIENT:
        raise _NotStoredYet(str(refusal))
    raise refusal


def _parse(answer: bytes, kind: type[M]) -> _Reply[M]:
    try:
        return _DECODERS[kind].decode(answer)  # type: ignore[no-any-return,attr-defined]
    except msgspec.DecodeError:
        raise NatsUnavailable("Something on NATS other than JetStream answered a JetStream request.") from None
