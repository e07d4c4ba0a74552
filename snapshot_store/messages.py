"""The two JetStream requests that everything else is made of: getting one message, and storing one.

They are made by hand because nats-py's KV calls take a deleted bucket for a missing key, and may be answered by a
replica that is behind. These always reach the leader, and create the stream if it is gone.
"""

from typing import Generic, TypeVar

import msgspec

from schemas.errors import NatsUnavailable, printable
from snapshot_store import layout
from snapshot_store.connection import NatsConnection, NoResponder

# JetStream's error codes.
NO_MESSAGE = 10037
NO_STREAM = 10059
WRONG_LAST_SEQUENCE = 10071
SEQUENCE_IN_FLUX = 10164  # nats-server 2.11's answer while another write to the key is in flight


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


_DECODERS = {Head: msgspec.json.Decoder(_Reply[Head]), Message: msgspec.json.Decoder(_Reply[Message])}


async def last(connection: NatsConnection, stream: str, subject: str, kind: type[M]) -> M | None:
    """The subject's newest message. Ask for a `Head` to leave its body undecoded."""
    return await _get(connection, stream, {"last_by_subj": subject}, kind)


async def following(connection: NatsConnection, stream: str, subject: str, seq: int) -> Message | None:
    """The subject's first message after `seq`."""
    return await _get(connection, stream, {"seq": seq + 1, "next_by_subj": subject}, Message)


async def _get(connection: NatsConnection, stream: str, which: dict[str, str | int], kind: type[M]) -> M | None:
    subject = f"$JS.API.STREAM.MSG.GET.{stream}"
    body = msgspec.json.encode(which)
    reply = _parse(await connection.request(subject, body), kind)
    if reply.error and reply.error.err_code == NO_STREAM:
        await layout.ensure(connection, stream)
        reply = _parse(await connection.request(subject, body), kind)
    if reply.error and reply.error.err_code != NO_MESSAGE:
        raise _refused(reply.error)
    return reply.message


async def put(
    connection: NatsConnection, stream: str, subject: str, body: bytes, headers: dict[str, str] | None = None
) -> bool:
    """Store a message. False if an expectation in `headers` failed."""
    try:
        answer = await connection.request(subject, body, headers)
    except NoResponder:
        await layout.ensure(connection, stream)
        answer = await connection.request(subject, body, headers)
    reply = _parse(answer, Head)
    if reply.error is None:
        return True
    if reply.error.err_code in (WRONG_LAST_SEQUENCE, SEQUENCE_IN_FLUX):
        return False
    raise _refused(reply.error)


def _parse(answer: bytes, kind: type[M]) -> _Reply[M]:
    try:
        return _DECODERS[kind].decode(answer)  # type: ignore[no-any-return,attr-defined]
    except msgspec.DecodeError:
        raise NatsUnavailable("Something on NATS other than JetStream answered a JetStream request.") from None


def _refused(error: _Error) -> NatsUnavailable:
    return NatsUnavailable(f"JetStream refused a request ({printable(error.description)}).")
