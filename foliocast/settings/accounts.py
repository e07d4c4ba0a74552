"""The settings of one account, whether they come from the environment or from the file `FOLIOCAST_CONFIG`."""

from dataclasses import astuple, dataclass, field

from backends.broker import Login
from backends.registry import BROKERS

PLATFORM = "platform"
"""The backend that is not a broker: any server of the platform API, such as the paper backend."""
PLATFORM_RATE_LIMIT = 120


@dataclass(frozen=True, kw_only=True)
class AccountSettings:
    """Where one account is kept, and how to reach it."""

    label: str
    """How messages name the account before its id is known."""
    backend: str
    """`PLATFORM`, or the name of a broker."""
    url: str | None
    """The address of the platform API. None for a broker, and for the embedded paper backend."""
    token: str | None = field(repr=False)
    """The platform's bearer token. For a broker, the secret that selects this account at a gateway over HTTP."""
    rate_limit: float
    """Requests a minute, or 0 for no limit."""
    rate_limit_is_default: bool = False
    """Whether the user set no limit for this account."""
    routes: dict[str, str] = field(default_factory=dict)
    """The paths of the platform API that the user has overridden."""
    login: Login | None = None
    """Set for a broker, and None for the platform."""
    warnings: tuple[str, ...] = ()
    """What its entry in `FOLIOCAST_CONFIG` says to no effect. Released files may do so, and are not refused."""

    @property
    def is_broker(self) -> bool:
        return self.backend != PLATFORM

    @property
    def can_trade(self) -> bool:
        """A broker's account is read-only, whatever its adapter can do."""
        return not self.is_broker

    def identity(self) -> tuple[object, ...]:
        """Equal for settings that reach the same account in the same way.

        A hash of its repr names the user's stack folder, so the repr must stay the same in every release.
        """
        login = None if self.login is None else astuple(self.login)
        return self.backend, self.url, self.token, self.routes, login


def backend_names() -> list[str]:
    """What FOLIOCAST_BACKEND, and `backend` in the accounts file, may be. The first is the default."""
    return [PLATFORM, *BROKERS]


def default_rate_limit(backend: str) -> int:
    if backend == PLATFORM:
        return PLATFORM_RATE_LIMIT
    return BROKERS[backend].rate_limit
