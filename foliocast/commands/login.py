"""`foliocast login`."""

from backends.registry import BROKERS
from foliocast.settings import Settings
from runtime.variables import Variables


def log_in(settings: Settings, broker_name: str) -> None:
    broker = BROKERS[broker_name]
    assert broker.log_in, "the command offers only the brokers that have a login dialogue"
    login = broker.read_login(Variables(settings.environ), None)
    broker.log_in(login)
