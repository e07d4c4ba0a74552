"""Names and groups in the accounts file."""

import re

import pytest

from foliocast.settings import read_settings
from foliocast.stack.folder import StackFolder
from schemas.errors import Misconfigured
from tests.harness.processes import run

HOUSEHOLD = """
[[account]]
name = "Roth IRA"
backend = "file"
path = "exports/ira.csv"

[[account]]
backend = "paper"
account_id = "paper-002"

[[account]]
name = "desk"
url = "http://127.0.0.1:8700"
token_env = "DESK_TOKEN"

[[group]]
name = "household"
accounts = ["roth ira", "paper-002"]
token_env = "HOUSEHOLD_TOKEN"
"""
A_FILE = '[[account]]\nbackend = "file"\npath = "a.csv"\n'


@pytest.fixture
def read(tmp_path):
    def read(content=HOUSEHOLD, **variables):
        (tmp_path / "accounts.toml").write_text(content)
        return read_settings({"FOLIOCAST_CONFIG": str(tmp_path / "accounts.toml"), "DESK_TOKEN": "desk", **variables})

    return read


def test_the_variable_binds_a_command_to_its_group_in_any_letter_case(read):
    assert read(FOLIOCAST_GROUP="Household").own_scope().member_names == ("Roth IRA", "paper-002")


def test_a_file_s_path_begins_at_the_accounts_file_and_its_name_is_its_id(read, tmp_path):
    source = read().accounts[0].holdings
    assert source.path == tmp_path / "exports" / "ira.csv"
    assert source.account_id == "Roth IRA"


def test_a_file_with_no_name_is_called_holdings(read):
    assert read(A_FILE).accounts[0].holdings.account_id == "holdings"


def test_without_a_group_a_command_may_name_any_account(read):
    assert read().own_scope("DESK").url == "http://127.0.0.1:8700"


def test_with_neither_the_error_lists_the_groups(read):
    with pytest.raises(
        Misconfigured, match=r"set FOLIOCAST_GROUP to a group \(household\), or give a command `--account`"
    ):
        read().own_scope()


def test_a_misspelt_group_is_refused_with_those_that_there_are(read):
    with pytest.raises(Misconfigured, match=r"\(it has: household\), not 'home'"):
        read(FOLIOCAST_GROUP="home")


async def test_a_mistake_in_the_file_does_not_keep_the_stacks_from_being_stopped(tmp_path, newcomer):
    (tmp_path / "broken.toml").write_text("[[account")
    environ = newcomer | {"FOLIOCAST_CONFIG": str(tmp_path / "broken.toml"), "FOLIOCAST_GROUP": "household"}
    assert (await run("down", environ=environ)).stdout == "No stack is running.\n"


def test_only_an_http_gateway_needs_the_group_s_token(read):
    settings = read(FOLIOCAST_GROUP="household")
    settings.require_backend()
    with pytest.raises(Misconfigured, match="the variable HOUSEHOLD_TOKEN, which is not set"):
        settings.require_bearers()


def test_over_http_a_file_needs_a_token_of_its_own_or_of_its_group(read):
    read(HOUSEHOLD_TOKEN="secret").require_bearers()
    with pytest.raises(Misconfigured, match="Roth IRA needs a secret"):
        read(HOUSEHOLD.replace('token_env = "HOUSEHOLD_TOKEN"', "")).require_bearers()


def test_a_group_cannot_have_an_account_s_token(read):
    with pytest.raises(Misconfigured, match="desk and the group household have the same token"):
        read(HOUSEHOLD_TOKEN="desk").require_bearers()


def test_an_embedded_paper_account_is_refused_beside_another_nats(read):
    with pytest.raises(Misconfigured, match="needs the embedded stack"):
        read(NATS_URL="127.0.0.1:4222").require_backend()


def test_groups_and_names_do_not_move_the_stack_but_another_paper_account_does(read):
    def folder(content):
        return StackFolder.of(read(content)).path

    assert folder(HOUSEHOLD) == folder(HOUSEHOLD.replace('"desk"', '"work"').partition("[[group]]")[0])
    assert folder(HOUSEHOLD) != folder(HOUSEHOLD.replace("paper-002", "paper-003"))


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (
            '"roth ira",',
            '"roth",',
            "group 1: `accounts` has 'roth', and no [[account]] has that `name`. The names are: Roth",
        ),
        ('"roth ira",', '"roth ira", "Roth IRA",', "`accounts` has 'Roth IRA' twice"),
        ('["roth ira", "paper-002"]', "[]", "`accounts` must have from 1 to 100 names"),
        ('["roth ira", "paper-002"]', '"roth ira"', "Expected `array`, got `str` - at `$.accounts`"),
        ("accounts =", "members =", "unknown field `members`. The keys are: name, accounts, token_env,"),
        ("[[group]]", "[group]", "[[group]], in double brackets"),
        ('"household"', '"DESK"', "An account is called 'DESK' too"),
        ('"desk"', '"roth ira"', "Two accounts are called 'roth ira'"),
        ('"desk"', '"paper-002"', "Two accounts are called 'paper-002'"),
        ('"desk"', '"null"', "account 3: `name` must have 1 to 64 printable characters"),
        ('"desk"', r'"a\u001b[2J"', r"It is 'a\\x1b[2J'"),
        ('path = "exports/ira.csv"', "", "account 1: `path` is missing"),
        ('backend = "file"', "", '`path` is only for `backend = "file"`'),
        ("exports/ira", r"exports\new", "a backslash must be written twice"),
        ('account_id = "paper-002"', "", "account 2: `account_id` is missing"),
        ('backend = "paper"', 'backend = "paper"\nurl = "http://a"', "`url` has no meaning"),
    ],
)
def test_a_mistake_is_named(read, old, new, cause):
    with pytest.raises(Misconfigured, match=re.escape(cause)):
        read(HOUSEHOLD.replace(old, new))


@pytest.mark.parametrize(("first", "second"), [("", ""), ("", "holdings_account = 1"), ("holdings_account = 1",) * 2])
def test_one_file_cannot_count_twice_in_a_group(read, first, second):
    content = f'{A_FILE}name = "a"\n{first}\n{A_FILE}name = "b"\n{second}\n[[group]]\nname = "g"\naccounts = ["a", "b"]'
    with pytest.raises(Misconfigured, match="would be counted twice"):
        read(content)


@pytest.mark.parametrize(
    ("environ", "cause"),
    [
        ({"FOLIOCAST_GROUP": "home"}, "FOLIOCAST_CONFIG must name the accounts file"),
        ({"FOLIOCAST_BACKEND": "file"}, "FOLIOCAST_HOLDINGS must be the path"),
        ({"FOLIOCAST_HOLDINGS": "a.csv"}, "set FOLIOCAST_BACKEND=file too"),
    ],
)
def test_half_of_a_setting_never_falls_back_to_the_paper_account(environ, cause):
    with pytest.raises(Misconfigured, match=re.escape(cause)):
        read_settings(environ)
