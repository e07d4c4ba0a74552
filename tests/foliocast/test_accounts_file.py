import pytest

from backends.platform import Routes
from foliocast.settings import read_settings
from foliocast.settings.accounts_file import ROUTES
from schemas.errors import Misconfigured
from tests.harness.processes import ROOT

EXAMPLE = (ROOT / "examples" / "accounts.toml").read_text()


def settings_from(tmp_path, content, **variables):
    (tmp_path / "accounts.toml").write_bytes(content.encode() if isinstance(content, str) else content)
    tokens = {"DESK_A_TOKEN": "a", "DESK_B_TOKEN": "b"}
    return read_settings({"FOLIOCAST_CONFIG": str(tmp_path / "accounts.toml"), **tokens, **variables})


@pytest.mark.parametrize(
    "content",
    [
        EXAMPLE,
        "\ufeff" + EXAMPLE,
        EXAMPLE.replace("\n", "\r\n"),
        EXAMPLE.replace("600", '"600"'),
        EXAMPLE.replace("\n", " \n\n").rstrip(),
        EXAMPLE.replace('"platform"', '" Platform"').replace('8700"', '8700/"'),
    ],
)
def test_the_example_however_it_is_saved(tmp_path, content):
    first, second = settings_from(tmp_path, content).accounts
    assert first.url == "http://127.0.0.1:8700"
    assert first.token == "a"
    assert first.rate_limit == 120
    assert first.routes == {}
    assert second.url == "http://127.0.0.1:8701"
    assert second.token == "b"
    assert second.rate_limit == 600
    assert second.routes == {"pending_trades": "/orders?status=pending"}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (EXAMPLE.encode("utf-16"), "not UTF-8"),
        ("", r"\[\[account\]\]"),
        ('[account]\nurl = "http://a"', r"\[\[account\]\]"),
        (EXAMPLE.replace("[[account]]", "[[accounts]]"), "'accounts'"),
        (EXAMPLE.replace('8701"', "8701"), "line 10"),
        (EXAMPLE.replace("DESK_B_TOKEN", "UNSET"), "account 2.*UNSET"),
        (EXAMPLE.replace("DESK_B_TOKEN", "hunter2"), "account 2.*never secrets"),
        (EXAMPLE.replace('token_env = "DESK_A_TOKEN"', 'token = "hunter2"'), "account 1.*`token`"),
        (EXAMPLE.replace("pending_trades", "orders"), "routes.orders"),
        (EXAMPLE.replace("600", "6"), "rate_limit"),
    ],
)
def test_a_bad_file_is_refused_with_its_cause(tmp_path, content, cause):
    with pytest.raises(Misconfigured, match=f"FOLIOCAST_CONFIG.*{cause}") as refusal:
        settings_from(tmp_path, content)
    assert "hunter2" not in str(refusal.value)


def test_a_command_for_one_account_picks_it_by_its_token(tmp_path):
    assert settings_from(tmp_path, EXAMPLE, TRADING_TOKEN="b").own_account().rate_limit == 600
    with pytest.raises(Misconfigured, match="TRADING_TOKEN"):
        settings_from(tmp_path, EXAMPLE).own_account()


def test_the_file_can_name_each_of_the_adapter_s_routes():
    assert Routes.__struct_fields__ == ROUTES
