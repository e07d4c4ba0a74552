"""JetStream's error codes, and what an operator can do about each."""

from schemas.errors import NatsUnavailable, printable

NO_MESSAGE = 10037
NO_STREAM = 10059
SUBJECTS_OVERLAP = 10065
MAX_ACK_PENDING_TOO_HIGH = 10121

CONFLICTS = (
    10071,  # the key no longer has the revision that the write expected
    10164,  # another write to the key is in flight
)
"""A compare-and-set has lost."""

TRANSIENT = (
    10008,  # the cluster has no leader at the moment
    10063,  # the stream's leader changed while the message was on its way
    10158,  # a message with the same id is in flight, and may yet be lost
    10163,  # the subject's last sequence is not known until another write has landed
    10167,  # the stream's queue of incoming messages is full
)
"""A cluster did not store the message, and may do so a moment later."""

_NO_ROOM = (
    "The NATS server has no storage left. Free space on its disk, or raise `max_file_store` in its configuration. "
    "If FOLIOCAST_NATS_MAX_BYTES is set, each of up to five streams reserves that much."
)
_OFF = (
    "nats-server turns JetStream off when its disk is full: free some storage and restart it. "
    "If it was never on, start nats-server with `-js`, or enable JetStream for this NATS account."
)
_ADVICE = {
    10002: (
        "This NATS account's storage is used up. Raise its limit, or delete streams that it does not need. "
        "If FOLIOCAST_NATS_MAX_BYTES is set, each of up to five streams reserves that much."
    ),
    10005: "The cluster has too few servers with free storage. Add storage, or lower FOLIOCAST_REPLICAS.",
    10023: _NO_ROOM,
    10026: (
        "Raise this NATS account's limit of consumers. The workers share one, and two more if they have a database. "
        "Each watch takes another."
    ),
    10027: "foliocast's storage is four streams, or five with a database. Raise this NATS account's limit of streams.",
    10039: _OFF,
    10047: _NO_ROOM,
    10054: (
        "The message is too large for the stream's storage. Raise its `max_msg_size`, or raise "
        "FOLIOCAST_NATS_MAX_BYTES and delete the stream, which is then created anew."
    ),
    10074: "Several replicas need a cluster. Unset FOLIOCAST_REPLICAS.",
    10076: _OFF,
    10077: "NATS cannot write to its storage. Check that its disk has room, and that the stream is not at a limit.",
    10113: "Set FOLIOCAST_NATS_MAX_BYTES to the storage that each of up to five streams may take, such as 100000000.",
    10118: "The stream's servers are down, or cannot use their storage. Check them and their disks.",
    10120: "This NATS account has no storage for that number of replicas. Change FOLIOCAST_REPLICAS.",
    10122: "Lower FOLIOCAST_NATS_MAX_BYTES to the storage that this NATS account allows one stream.",
}
# Creating a stream or a consumer fails under these general codes, with the system's error as the description.
_ADVICE[10012] = _ADVICE[10049] = "If that is about a file, check that the disk of NATS's storage has room."


def refused(code: int | None, description: str | None) -> NatsUnavailable:
    """The error for a request that JetStream answered with one."""
    message = f"JetStream refused a request ({printable(description or 'no reason given')}; error {code})."
    if code in _ADVICE:
        message += f" {_ADVICE[code]}"
    return NatsUnavailable(message)


def unconfirmed(address: str) -> NatsUnavailable:
    """The error for a write that got no answer, which is all that a current nats-server says about a full disk."""
    return NatsUnavailable(
        f"NATS at {address} did not confirm a write in time. If that lasts, check that the disk of its storage has "
        "room, and restart nats-server once it has."
    )


def no_jetstream(address: str, domain: str | None) -> NatsUnavailable:
    """The error for a request to JetStream that nobody listens for."""
    if domain:
        return NatsUnavailable(
            f"NATS at {address} offers no JetStream in the domain {domain} right now. Check FOLIOCAST_NATS_DOMAIN, "
            f"and the leaf node's connection. {_OFF}"
        )
    return NatsUnavailable(
        f"NATS at {address} offers no JetStream right now. {_OFF} Behind a leaf node, set FOLIOCAST_NATS_DOMAIN."
    )
