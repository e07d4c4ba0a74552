"""Every name that foliocast uses on NATS."""

import re
from dataclasses import dataclass
from functools import lru_cache
from urllib.parse import unquote

_UNSAFE = re.compile(rb"[^A-Za-z0-9_-]")


@lru_cache(maxsize=16_384)
def account_key(account_id: str) -> str:
    """The account id as one subject token, which no id can turn into a wildcard."""
    return _UNSAFE.sub(lambda byte: b"=%02X" % byte[0][0], account_id.encode()).decode()


def account_of(subject: str) -> str:
    """The account id in a subject's last token."""
    return unquote(subject.rpartition(".")[2].replace("%", "%25").replace("=", "%"))


@dataclass(frozen=True)
class Names:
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

    # The names below are private.

    @property
    def leases(self) -> str:
        return f"{self.namespace}_leases"

    @property
    def tokens(self) -> str:
        return f"{self.namespace}_tokens"

    @property
    def workers(self) -> str:
        """The durable consumer, and the queue group."""
        return f"{self.namespace}_workers"

    @property
    def deliveries(self) -> str:
        return f"{self.namespace}.deliveries"

    def inbox(self, role: str) -> str:
        """Each role has its own inboxes, so that permissions can keep it from reading another's replies."""
        return f"{self.namespace}.inbox.{role}"
