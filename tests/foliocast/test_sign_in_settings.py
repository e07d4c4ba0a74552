"""The settings of OAuth and of read tokens."""

import pytest

from foliocast.settings import read_settings
from schemas.errors import Misconfigured

OAUTH = {"FOLIOCAST_OAUTH_ISSUER": "https://login.example/", "FOLIOCAST_PUBLIC_URL": "https://desk.example"}
ACCOUNT = '[[account]]\nname = "ira"\nurl = "https://platform.example"\ntoken_env = "IRA"\n'
GROUP = '[[group]]\nname = "home"\naccounts = ["ira"]\n'


@pytest.mark.parametrize(
    ("typed", "base_url", "host"),
    [
        ("https://desk.example/mcp/", "https://desk.example", "desk.example"),
        ("HTTPS://Desk.Example:443/Folio/mcp", "https://desk.example/Folio", "desk.example"),
        ("https://desk.example:8443", "https://desk.example:8443", "desk.example:8443"),
        ("https://mcp", "https://mcp", "mcp"),
        ("http://[::1]:80", "http://[::1]", "[::1]"),
    ],
)
def test_the_public_url_is_spelled_as_clients_spell_it(typed, base_url, host):
    settings = read_settings(OAUTH | {"FOLIOCAST_PUBLIC_URL": typed})
    assert settings.oauth == ("https://login.example", base_url)
    assert settings.allowed_hosts == (host,)


@pytest.mark.parametrize(
    ("name", "value", "error"),
    [
        ("FOLIOCAST_PUBLIC_URL", "", "so FOLIOCAST_PUBLIC_URL must be too"),
        ("FOLIOCAST_PUBLIC_URL", "http://desk.example", "FOLIOCAST_PUBLIC_URL must begin with https://"),
        ("FOLIOCAST_PUBLIC_URL", 'https://desk.example/"', "FOLIOCAST_PUBLIC_URL must be a URL with no quote"),
        ("FOLIOCAST_OAUTH_ISSUER", "http://login.example", "FOLIOCAST_OAUTH_ISSUER must begin with https://"),
        ("FOLIOCAST_OAUTH_ISSUER", "login.example", "FOLIOCAST_OAUTH_ISSUER must be a URL"),
    ],
)
def test_a_wrong_url_is_refused_by_name(name, value, error):
    with pytest.raises(Misconfigured, match=error):
        read_settings(OAUTH | {name: value})


@pytest.mark.parametrize(
    ("keys", "error"),
    [
        ('read_token_env = "IRA"', "ira and the read token of ira have the same token"),
        ('read_token_env = "UNSET"', "names the variable UNSET, which is not set"),
        ('read_token_file = "absent.txt"', "absent.txt, which does not exist"),
        ('read_token_file = "accounts.toml"', "must hold one token and nothing else"),
        ('read_token_env = "IRA"\nread_token_file = "a.txt"', "but not both"),
        ('subjects = [""]', "1 to 255 printable characters"),
        (f'subjects = ["alice"]\n{GROUP}subjects = ["alice"]', "both have the subject 'alice'"),
    ],
)
def test_an_http_gateway_does_not_start_with_a_wrong_read_token_or_subject(tmp_path, keys, error):
    (tmp_path / "accounts.toml").write_text(ACCOUNT + keys)
    with pytest.raises(Misconfigured, match=error):
        read_settings({"FOLIOCAST_CONFIG": str(tmp_path / "accounts.toml"), "IRA": "secret"}).require_bearers()
