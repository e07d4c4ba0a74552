"""The names that foliocast uses on NATS."""

import re
from dataclasses import dataclass

MAX_ID_LENGTH = 200

_UNSAFE = re.compile(rb"[^A-Za-z0-9_-]")


def check_account_id(account_id: str) -> None:
    if not isinstance(account_id, str) or not 0 < len(account_id) <= MAX_ID_LENGTH:
        raise ValueError(f"An account id is text of 1 to {MAX_ID_LENGTH} characters, not {account_id!r:.60}.")


def account_key(account_id: str) -> str:
    """The account id as one subject token, which no id can turn into a wildcard. Raises `ValueError`."""
    check_account_id(account_id)
    return _UNSAFE.sub(lambda unsafe: b"=%02X" % ord(unsafe.group()), account_id.encode()).decode()


@dataclass(frozen=True)
class Names:
    """The subjects and streams of one namespace, in one JetStream domain."""

    namespace: str
    domain: str | None

    def __post_init__(self) -> None:
        if not re.fullmatch("[A-Za-z0-9_-]{1,64}", self.namespace):
            raise ValueError(f"A namespace is 1 to 64 letters, digits, _ and -, not {self.namespace!r:.80}.")
        if self.domain is not None and not re.fullmatch("[A-Za-z0-9_-]{1,255}", self.domain):
            raise ValueError(f"A JetStream domain is 1 to 255 letters, digits, _ and -, not {self.domain!r:.80}.")

    @property
    def bucket(self) -> str:
        return f"{self.namespace}_snapshots"

    def bucket_api(self, operation: str) -> str:
        """The subject of a JetStream request, such as `STREAM.INFO`, about the stream that holds the bucket."""
        prefix = f"$JS.{self.domain}.API" if self.domain else "$JS.API"
        return f"{prefix}.{operation}.KV_{self.bucket}"

    def snapshots(self, account_id: str | None) -> str:
        """With None, those of every account."""
        key = ">" if account_id is None else account_key(account_id)
        return f"$KV.{self.bucket}.{key}"

    def trades(self, account_id: str) -> str:
        return f"{self.namespace}.trades.{account_key(account_id)}"

    def alerts(self, account_id: str | None) -> str:
        """With None, those of every account."""
        key = "*" if account_id is None else account_key(account_id)
        return f"{self.namespace}.alerts.{key}"

    def refresh(self, account_id: str) -> str:
        return f"{self.namespace}.refresh.{account_key(account_id)}"
