"""Paper accounts for tests, in a `foliocast sandbox`. The pytest fixtures give these, but they work without pytest."""

from foliocast_client.testing._account import Playback, SandboxAccount
from foliocast_client.testing._arguments import LegFields, OptionFields, PositionFields
from foliocast_client.testing._process import SandboxError
from foliocast_client.testing._sandbox import Sandbox
from foliocast_client.testing._waiting import wait_until

__all__ = [
    "LegFields",
    "OptionFields",
    "Playback",
    "PositionFields",
    "Sandbox",
    "SandboxAccount",
    "SandboxError",
    "wait_until",
]
