"""The settings of orders, from variables and from the accounts file."""

from decimal import Decimal

import pytest

from foliocast.settings import read_settings
from schemas.errors import Misconfigured
from schemas.order_rules import OrderRules

ALPACA = {"FOLIOCAST_BACKEND": "alpaca", "ALPACA_API_KEY": "k", "ALPACA_SECRET_KEY": "s"}
LIVE = {**ALPACA, "ALPACA_PAPER_TRADE": "false", "FOLIOCAST_ORDERS": "1"}
OWN_NATS = {"NATS_URL": "nats://127.0.0.1:1", "TRADING_API_URL": "http://127.0.0.1:1", "TRADING_TOKEN": "t"}
NAMES = ["ORDERS", "MAX_ORDER", "MAX_DAILY", "MAX_POSITION_PCT", "SYMBOLS", "APPROVE_OVER", "APPROVE_IN_CLIENT"]


@pytest.fixture
def account(tmp_path):
    def read(environ, entry=None):
        if entry is not None:
            (tmp_path / "accounts.toml").write_text(f"[[account]]\n{entry}")
            environ = {**environ, "FOLIOCAST_CONFIG": str(tmp_path / "accounts.toml")}
        return read_settings({**environ, "FOLIOCAST_HOME": str(tmp_path)}).accounts[0]

    return read


@pytest.mark.parametrize("typed", ["1000", " 1,000 ", "$1,000.00", "1000.0"])
def test_dollars_as_people_type_them(account, typed):
    assert account({"FOLIOCAST_MAX_ORDER": typed}).orders.rules.max_order == 1000


@pytest.mark.parametrize("typed", ["-1", "1k", "1.000,50", "1,5", "nan", "inf", "1e400", "none"])
@pytest.mark.parametrize("name", ["MAX_ORDER", "MAX_DAILY", "MAX_POSITION_PCT", "APPROVE_OVER"])
def test_a_limit_that_is_no_number_is_refused_by_name(account, name, typed):
    with pytest.raises(Misconfigured, match=f"^FOLIOCAST_{name} must be"):
        account({f"FOLIOCAST_{name}": typed})


def test_zero_is_a_limit(account):
    assert account({"FOLIOCAST_MAX_DAILY": "0"}).orders.rules == OrderRules(max_daily=Decimal(0))


@pytest.mark.parametrize("typed", [",", "SPY;KO", "SPY KO QQQ"])
def test_symbols_that_cannot_be_told_apart_are_refused(account, typed):
    with pytest.raises(Misconfigured, match="FOLIOCAST_SYMBOLS must be tickers separated by commas"):
        account({"FOLIOCAST_SYMBOLS": typed})


@pytest.mark.parametrize("name", NAMES)
def test_each_needs_a_database(account, name):
    with pytest.raises(Misconfigured, match=f"FOLIOCAST_{name} .* needs a database"):
        account({**OWN_NATS, f"FOLIOCAST_{name}": "SPY" if name == "SYMBOLS" else "1"})


def test_a_flag_that_is_off_needs_none(account):
    assert account({**OWN_NATS, "FOLIOCAST_ORDERS": "0", "FOLIOCAST_APPROVE_IN_CLIENT": "false"}).can_trade


def test_a_broker_trades_only_if_told_to(account):
    assert not account(ALPACA).can_trade
    assert account({**ALPACA, "FOLIOCAST_ORDERS": "1"}).can_trade


@pytest.mark.parametrize("limits", [{}, {"FOLIOCAST_MAX_ORDER": "1"}, {"FOLIOCAST_MAX_DAILY": "1"}])
def test_a_live_account_needs_both_limits(account, limits):
    with pytest.raises(Misconfigured, match="holds real money"):
        account({**LIVE, **limits})


def test_on_a_live_account_every_order_waits_by_default(account):
    limits = {**LIVE, "FOLIOCAST_MAX_ORDER": "1", "FOLIOCAST_MAX_DAILY": "1"}
    assert account(limits).orders.rules.approve_over == 0
    assert account({**limits, "FOLIOCAST_APPROVE_OVER": "50"}).orders.rules.approve_over == 50


@pytest.mark.parametrize("symbols", ['["spy", "brk.b"]', '"spy, brk.b"'])
def test_a_key_takes_the_place_of_its_variable(account, symbols):
    entry = f'backend = "alpaca"\norders = true\nmax_order = 10.10\nmax_position_pct = "5%"\nsymbols = {symbols}'
    found = account({**ALPACA, "FOLIOCAST_MAX_ORDER": "7", "FOLIOCAST_MAX_DAILY": "8"}, entry)
    assert found.can_trade
    assert found.orders.rules == OrderRules(
        max_order=Decimal("10.1"), max_daily=Decimal(8), max_position_pct=Decimal(5), symbols=("SPY", "BRK.B")
    )


@pytest.mark.parametrize("line", ["max_order = true", "max_order = [1]", "symbols = []", "orders = 2"])
def test_a_bad_key_is_refused_by_name(account, line):
    with pytest.raises(Misconfigured, match=f"account 1: `{line.split()[0]}` must be"):
        account(ALPACA, f'backend = "alpaca"\n{line}')


def test_a_file_takes_no_rule(account):
    with pytest.raises(Misconfigured, match="`max_order` has no meaning"):
        account({}, 'backend = "file"\npath = "x.csv"\nmax_order = 1')


@pytest.mark.parametrize(
    "name", ["FOLIOCAST_MAX_ORDERS", "FOLIOCAST_APPROVAL_OVER", "foliocast_max_daily", "FOLIOCAST_SYMBOL"]
)
def test_a_rule_whose_name_is_mistyped_stops_the_command(account, name):
    with pytest.raises(Misconfigured, match=f"{name} is no setting. Did you mean FOLIOCAST_"):
        account({name: "1"})


def test_a_setting_of_a_like_name_and_a_strange_one_do_not(account):
    assert account({"FOLIOCAST_MAX_POSITIONS": "5", "FOLIOCAST_ORDER_DESK_URL": "x"}).can_trade
