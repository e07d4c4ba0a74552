import re

import pytest

from backends.platform import Routes
from foliocast.settings import read_settings
from foliocast.settings.account_table import ROUTES
from schemas.errors import Misconfigured
from tests.harness.processes import ROOT, run

EXAMPLE = (ROOT / "examples" / "accounts.toml").read_text()
BROKER_KEYS = {
    "ALPACA_API_KEY": "key",
    "ALPACA_SECRET_KEY": "secret",
    "SCHWAB_CLIENT_ID": "id",
    "SCHWAB_CLIENT_SECRET": "secret",
    "SCHWAB_TOKEN_FILE": "/token.json",
}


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
    assert settings_from(tmp_path, EXAMPLE, TRADING_TOKEN="b").own_scope().rate_limit == 600
    with pytest.raises(Misconfigured, match="TRADING_TOKEN"):
        settings_from(tmp_path, EXAMPLE).own_scope()


def test_the_file_can_name_each_of_the_adapter_s_routes():
    assert Routes.__struct_fields__ == ROUTES


@pytest.mark.parametrize(
    ("table", "warning"),
    [
        ('url = "http://127.0.0.1:1"\ntoken_env = "KEY"\nvariables.TRADING_TOKEN = "KEY"', "`variables` is ignored"),
        ('backend = "alpaca"\nroutes.history = "/fills"', "`routes` is ignored"),
        ('backend = "alpaca"\nvariables.ALPACA_API_KYE = "KEY"', "ALPACA_API_KYE` is ignored.* ALPACA_API_KEY"),
        ('backend = "schwab"\nvariables.SCHWAB_ACOUNT = "KEY"', "SCHWAB_ACOUNT` is ignored.* SCHWAB_ACCOUNT"),
    ],
)
async def test_a_key_that_has_no_effect_is_named_and_the_command_goes_on(tmp_path, newcomer, table, warning):
    (tmp_path / "accounts.toml").write_text(f"[[account]]\n{table}")
    environ = newcomer | BROKER_KEYS | {"FOLIOCAST_CONFIG": str(tmp_path / "accounts.toml"), "KEY": "hunter2"}
    result = await run("account", "list", environ=environ)
    assert re.search(f"account 1: .*{warning}", result.stderr)
    assert "hunter2" not in result.stderr
    assert result.returncode == 0


def test_a_file_that_is_all_used_gives_no_warning(tmp_path):
    content = EXAMPLE + '\n[[account]]\nbackend = "alpaca"\nvariables.ALPACA_API_KEY = "DESK_A_TOKEN"'
    settings = settings_from(tmp_path, content, **BROKER_KEYS)
    assert [account.warnings for account in settings.accounts] == [(), (), ()]
