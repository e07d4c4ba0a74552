import pytest
from click.testing import CliRunner
from hypothesis import given
from hypothesis import strategies as st

from foliocast.cli import cli
from foliocast.terminal.amounts import MAX_AMOUNT, parse_amount


@pytest.mark.parametrize(
    ("text", "amount"),
    [
        ("25000", "25000.00"),
        ("25,000.50", "25000.50"),
        ("$25,000", "25000.00"),
        (" 1,500 ", "1500.00"),
        ("1.5", "1.50"),
        ("$.05", "0.05"),
        ("0", "0.00"),
        ("1,000,000,000", "1000000000.00"),
    ],
)
def test_an_amount_is_read_as_people_type_it(text, amount):
    assert str(parse_amount(text)) == amount


@given(st.decimals(0, MAX_AMOUNT, places=2))
def test_an_amount_that_a_command_printed_can_be_typed_back(amount):
    assert parse_amount(f"{amount:,}") == amount


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        *((text, "is not an amount") for text in ("25.000,50", "1,5", "1,50", "0,500", "1,00,000", "1 000", "1_000")),
        *((text, "is not an amount") for text in ("NaN", "inf", "1e3", "25k", "", "$", ".", "5.", "€5", "\u0665")),
        *((text, "single quotes") for text in ("00", ",000")),  # what a shell leaves of $500 and $5,000
        *((text, "is negative") for text in ("-5", "-1,000.50", "-$5", "$-5", "-.5")),
        *((text, "more than two decimals") for text in ("0.001", "25.000")),
        *((text, "maximum, 1,000,000,000") for text in ("1000000000.01", "9" * 5000)),
    ],
    ids=lambda value: value[:20],
)
@pytest.mark.parametrize("command", ["new --cash", "deposit paper-001", "withdraw paper-001"])
def test_anything_else_is_wrong_usage_and_the_cause_is_named(tmp_path, command, text, cause):
    result = CliRunner().invoke(cli, ["account", *command.split(), text], env={"FOLIOCAST_HOME": str(tmp_path)})
    assert result.exit_code == 2
    assert cause in result.stderr


def test_nothing_is_no_amount_to_move(tmp_path):
    result = CliRunner().invoke(cli, ["account", "deposit", "paper-001", "0"], env={"FOLIOCAST_HOME": str(tmp_path)})
    assert result.exit_code == 2
    assert "at least 0.01" in result.stderr
