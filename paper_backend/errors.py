"""How the paper backend says no."""


class RequestRefused(Exception):
    """A request was refused, and changed nothing. The message gives the reason, and `status` the HTTP status."""

    def __init__(self, message: str, status: int = 400) -> None:
        super().__init__(message)
        self.status = status
