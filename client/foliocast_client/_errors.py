"""What the client raises when it cannot do what was asked. A wrong argument is a plain `ValueError`."""


class FoliocastError(Exception):
    """The base of this package's errors."""


class NatsUnavailable(FoliocastError):
    """NATS cannot be reached, or refused the login or the request."""


class NoWorker(FoliocastError):
    """NATS works, but no worker answered for the account."""


class ReadFailed(FoliocastError):
    """A worker answered, but not with a fresh snapshot.

    `code` is one of foliocast's error codes, such as `rate_limited`, or `bad_reply` if the answer cannot be used.
    `retry_after_s` is how long to wait, where that is known.
    """

    def __init__(self, message: str, code: str = "bad_reply", retry_after_s: float | None = None) -> None:
        super().__init__(message)
        self.code = code
        self.retry_after_s = retry_after_s
