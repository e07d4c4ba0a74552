import pytest

from schemas.symbols import symbol_key

ONE_THING = [
    ["BRK.B", "BRK/B", "BRK-B", "BRK B", "BRKB", " brk.b"],
    ["BRK.A", "BRKA"],
    ["SPX", "$SPX", "^SPX", "$SPX.X"],
    ["ETH/USD", "ETH-USD", "ETHUSD"],
    ["ETH"],
    ["ES"],
    ["/ES"],
    ["$"],
    ["."],
]


@pytest.mark.parametrize("spellings", ONE_THING)
def test_the_spellings_of_one_symbol_have_one_key(spellings):
    assert len({symbol_key(spelling) for spelling in spellings}) == 1


def test_different_symbols_have_different_keys():
    assert len({symbol_key(spellings[0]) for spellings in ONE_THING}) == len(ONE_THING)
