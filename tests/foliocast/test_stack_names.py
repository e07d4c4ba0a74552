"""A stack's folder is named by a hash of the settings. These names are those of a release, so never change one."""

import pytest

from foliocast.settings import read_settings
from foliocast.stack.folder import StackFolder

ALPACA = {"FOLIOCAST_BACKEND": "alpaca", "ALPACA_API_KEY": "key", "ALPACA_SECRET_KEY": "secret"}
SCHWAB = {
    "FOLIOCAST_BACKEND": "schwab",
    "SCHWAB_CLIENT_ID": "id",
    "SCHWAB_CLIENT_SECRET": "secret",
    "SCHWAB_TOKEN_FILE": "/token.json",
}
SCHWAB_EXTRAS = {"SCHWAB_ACCOUNT": "12-34", "SCHWAB_CALLBACK_URL": "https://127.0.0.1:8182/", "SCHWAB_STREAM": "1"}
ACCOUNTS_FILE = """
[[account]]
url = "http://a"
token_env = "A_TOKEN"
routes = { history = "/fills" }

[[account]]
backend = "alpaca"
url = "http://b"
variables = { ALPACA_API_KEY = "OTHER_KEY" }
"""


@pytest.mark.parametrize(
    ("environ", "name"),
    [
        ({}, "simulated"),
        ({"FOLIOCAST_PRICES": "schwab"}, "schwab"),
        ({"FOLIOCAST_NAMESPACE": "other"}, "simulated-5a696505d1fd"),
        ({"TRADING_API_URL": "http://a", "TRADING_TOKEN": "token"}, "platform-c70ca081f1b8"),
        (ALPACA, "alpaca-29f2bed790c0"),
        (ALPACA | {"ALPACA_PAPER_TRADE": "0", "TRADING_TOKEN": "token"}, "alpaca-3d5179e60b2e"),
        (SCHWAB, "schwab-0d5dde2c0f83"),
        (SCHWAB | SCHWAB_EXTRAS, "schwab-5be7aaed1069"),
    ],
)
def test_a_stack_keeps_the_folder_that_a_release_gave_it(environ, name):
    assert StackFolder.of(read_settings(environ)).path.name == name


def test_a_stack_of_several_accounts_keeps_its_folder_too(tmp_path):
    path = tmp_path / "accounts.toml"
    path.write_text(ACCOUNTS_FILE)
    settings = read_settings(ALPACA | {"FOLIOCAST_CONFIG": str(path), "A_TOKEN": "a", "OTHER_KEY": "other"})
    assert StackFolder.of(settings).path.name == "platform-580e9da1d599"
