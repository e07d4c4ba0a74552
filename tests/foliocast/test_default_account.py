import contextlib
import shutil

import pytest

from foliocast.commands import account
from foliocast.home import default_account
from foliocast.settings import read_settings
from paper_backend import accounts, database
from schemas.errors import Misconfigured


@pytest.fixture
def home(tmp_path):
    return tmp_path / "home"


def settings(home, prices="simulated"):
    return read_settings({"FOLIOCAST_HOME": str(home), "FOLIOCAST_PRICES": prices})


def selected_by(home, token):
    with contextlib.closing(database.connect(home / "paper.db")) as db:
        found = accounts.find_by_token(db, token)
    return found and found.account_id


def default_of(home, prices="simulated"):
    return selected_by(home, default_account.token(settings(home, prices)).token)


def open_as_released(home, token, kind="simulated"):
    """An account of which the database notes nothing."""
    with contextlib.closing(database.connect(home / "paper.db")) as db:
        accounts.open_account(db, token, kind, 0)


def database_alone(home):
    other = home.with_name("other")
    other.mkdir()
    shutil.copy(home / "paper.db", other)
    return other


def test_each_price_source_gets_its_own_account_back_from_the_database_alone(home):
    account.new(settings(home))
    before = {prices: default_of(home, prices) for prices in ("schwab", "simulated", "alpaca")}
    other = database_alone(home)
    assert {prices: default_of(other, prices) for prices in sorted(before)} == before


def test_the_account_that_was_chosen_is_the_one_that_comes_back(home):
    default_of(home)
    account.new(settings(home))
    account.use(settings(home), "paper-002")
    assert default_of(database_alone(home)) == "paper-002"


def test_the_token_of_a_lost_file_goes_on_working(home):
    lost = default_account.token(settings(home)).token
    other = database_alone(home)
    default_of(other)
    assert selected_by(other, lost) == "paper-001"


def test_an_account_that_was_handed_out_is_not_taken_for_the_default(home):
    account.new(settings(home))
    assert default_of(home) == "paper-002"


def test_a_guess_among_a_release_s_accounts_names_the_others(home):
    open_as_released(home, "first")
    open_as_released(home, "second")
    default = default_account.token(settings(home))
    assert selected_by(home, default.token) == "paper-001"
    assert "paper-002" in default.notice


def test_another_price_source_s_account_is_not_taken(home):
    open_as_released(home, "alpaca's", "real")
    (home / "alpaca.token").write_text("alpaca's")
    assert default_of(home, "schwab") == "paper-002"


def test_a_token_that_was_ended_is_not_revived_by_its_old_file(home):
    ended = default_account.token(settings(home)).token
    account.rotate(settings(home), "paper-001", as_json=True)
    (home / "simulated.token").write_text(ended)
    assert default_of(home) == "paper-001"
    assert selected_by(home, ended) is None


def test_rotating_ends_every_token_of_the_account_and_no_other_s(home):
    open_as_released(home, "first")
    open_as_released(home, "second")
    added = default_account.token(settings(home)).token
    account.rotate(settings(home), "paper-001", as_json=True)
    assert [selected_by(home, token) for token in ("first", added, "second")] == [None, None, "paper-002"]


def test_rotating_another_account_leaves_the_default_alone(home):
    before = default_account.token(settings(home))
    account.new(settings(home))
    account.rotate(settings(home), "paper-002", as_json=True)
    assert default_account.token(settings(home)) == before


def test_use_replaces_a_damaged_token_file(home):
    default_of(home)
    (home / "simulated.token").write_bytes(b"\xff")
    account.use(settings(home), "paper-001")
    assert default_of(home) == "paper-001"


@pytest.mark.parametrize(
    ("account_id", "prices", "cause"),
    [("paper-009", "simulated", "This home has: paper-001"), ("paper-001", "alpaca", "FOLIOCAST_PRICES")],
)
def test_use_refuses_an_account_that_cannot_serve(home, account_id, prices, cause):
    default_of(home)
    with pytest.raises(Misconfigured, match=cause):
        account.use(settings(home, prices), account_id)


def listed_defaults(home, capsys):
    """By account, the words after the four columns of version 0.1.0."""
    capsys.readouterr()
    account.show_all(settings(home))
    rows = [line.split() for line in capsys.readouterr().out.splitlines()]
    return {row[0]: row[4:] for row in rows if row[0].startswith("paper-")}


def test_the_list_marks_the_default_account_of_each_price_source(home, capsys):
    default_of(home)
    default_of(home, "alpaca")
    account.new(settings(home))
    account.use(settings(home), "paper-003")
    assert listed_defaults(home, capsys) == {"paper-001": [], "paper-002": ["alpaca"], "paper-003": ["simulated"]}


def test_the_list_marks_a_default_account_that_only_its_token_file_names(home, capsys):
    open_as_released(home, "first")
    open_as_released(home, "second")
    (home / "simulated.token").write_text("second")
    assert listed_defaults(home, capsys) == {"paper-001": [], "paper-002": ["simulated"]}
