"""Every name that foliocast uses on NATS."""

import re
from dataclasses import dataclass
from functools import lru_cache
from urllib.parse import unquote

_UNSAFE = re.compile(rb"[^A-Za-z0-9_-]")


@lru_cache(maxsize=16_384)
def account_key(account_id: str) -> str:
    """The account id as one subject token, which no id can turn into a wildcard."""
    return _UNSAFE.sub(_escape, account_id.encode()).decode()


def _escape(match: re.Match[bytes]) -> bytes:
    """One unsafe byte as `=XX`, in hexadecimal."""
    return b"=%02X" % ord(match.group())


def account_of(subject: str) -> str:
    """The account id in a subject's last token."""
    key = subject.rpartition(".")[2]
    # A key is percent-encoding with `=` in place of `%`. A real `%` is escaped first, so that it stays as it is.
    return unquote(key.replace("%", "%25").replace("=", "%"))


@dataclass(frozen=True)
class Names:
    """The names of the streams, buckets and subjects in one namespace."""

    namespace: str

    @property
    def stream(self) -> str:
        return f"{self.namespace}_trades"

    @property
    def bucket(self) -> str:
        return f"{self.namespace}_snapshots"

    @property
    def all_trades(self) -> str:
        return f"{self.namespace}.trades.*"

    def trades(self, account_id: str) -> str:
        return f"{self.namespace}.trades.{account_key(account_id)}"

    def refresh(self, account_id: str) -> str:
        return f"{self.namespace}.refresh.{account_key(account_id)}"

    def alerts(self, account_id: str) -> str:
        return f"{self.namespace}.alerts.{account_key(account_id)}"

    # The names below are private: other programs must not rely on them.

    @property
    def leases(self) -> str:
        return f"{self.namespace}_leases"

    @property
    def tokens(self) -> str:
        return f"{self.namespace}_tokens"

    @property
    def plans(self) -> str:
        return f"{self.namespace}_plans"

    @property
    def workers(self) -> str:
        """The durable consumer, and the queue group."""
        return f"{self.namespace}_workers"

    @property
    def deliveries(self) -> str:
        return f"{self.namespace}.deliveries"

    def snapshot_consumer(self, job: str) -> str:
        """The durable consumer of the bucket's stream for one of the workers' jobs, and its queue group."""
        return f"{self.namespace}_{job}"

    def snapshot_deliveries(self, job: str) -> str:
        return f"{self.deliveries}.{job}"

    def inbox(self, role: str) -> str:
        """Each role has its own inboxes, so that permissions can keep it from reading another's replies."""
        return f"{self.namespace}.inbox.{role}"
