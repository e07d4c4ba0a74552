"""Numbers and lists as people and models write them."""

import random
from decimal import Decimal
from functools import partial

import pytest

from schemas.errors import Failure
from schemas.rules import arguments

WHOLE = partial(arguments.whole, low=1, high=arguments.MAX_QUANTITY)
COUNTS = [WHOLE, arguments.shares]
MONEY = [arguments.price, arguments.dollars, arguments.strike]


def refusal_of(parse, value):
    with pytest.raises(Failure) as refusal:
        parse("it", value)
    assert refusal.value.code == "invalid_request"
    return str(refusal.value)


@pytest.mark.parametrize("parse", COUNTS + MONEY)
@pytest.mark.parametrize("value", ["1,000", " 1,000.00 ", 999.9999999999999, "1000.0000000000001"])
def test_every_number_takes_thousands_and_the_noise_of_floats(parse, value):
    assert parse("it", value) == 1000


@pytest.mark.parametrize("parse", MONEY)
@pytest.mark.parametrize(
    ("value", "meant"),
    [("$1,200.50", "1200.50"), ("$240", "240"), (9857.050000000001, "9857.05"), (100_000 - 99_999.9, "0.1")],
)
def test_money_takes_a_dollar_sign_and_is_sent_without_noise(parse, value, meant):
    assert str(parse("it", value)) == meant


def test_sums_of_floats_are_read_as_the_sums_of_what_was_written():
    assert arguments.shares("it", 0.1 + 0.2) == Decimal("0.3")
    chance = random.Random(0)
    for _ in range(2000):
        less, more = sorted(chance.sample(range(100_000_000), 2))
        assert arguments.dollars("it", more / 100 - less / 100) == Decimal(more - less) / 100


@pytest.mark.parametrize("parse", COUNTS + MONEY)
@pytest.mark.parametrize("value", ["1,5", "0,500", "1,00", "1.200,50", "1000,000", ",100", "1,000,"])
def test_any_other_comma_is_named(parse, value):
    assert "A comma may only separate thousands" in refusal_of(parse, value)


@pytest.mark.parametrize("parse", COUNTS + MONEY)
@pytest.mark.parametrize("value", [1.0000001234567, 5e-17, "9" * 20 + ".5", "1e3", "1 000"])
def test_real_decimals_and_other_text_are_still_refused(parse, value):
    assert refusal_of(parse, value).startswith("`it` must be")


@pytest.mark.parametrize("parse", COUNTS)
def test_dollars_are_never_taken_for_a_count(parse):
    assert "takes no $" in refusal_of(parse, "$1,000")


@pytest.mark.parametrize("value", ["AAPL MSFT", "AAPL;MSFT", ["AAPL MSFT"]])
def test_tickers_without_commas_are_told_of_them(value):
    assert "separated by commas" in refusal_of(partial(arguments.symbols, most=10), value)
