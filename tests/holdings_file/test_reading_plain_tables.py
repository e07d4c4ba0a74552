"""A table that a person typed is read as they meant it, or says what is unclear."""

from decimal import Decimal

import pytest

from tests.harness.export_samples import read_text, refusal, rows, total


@pytest.mark.parametrize(
    ("column", "cell"),
    [("cost", 200), ("Avg Cost", 200), ("cost_per_share", 200), ("Total Cost", 2000), ("Cost Basis ($)", 2000)],
)
def test_a_cost_is_per_share_or_a_total_by_its_column_s_name(tmp_path, column, cell):
    assert read_text(tmp_path, f"Ticker,Shares,{column},Price\nvti,10,{cell},280\n").holdings[0].cost == 2000


def test_a_bare_cost_that_looks_like_a_total_is_unknown(tmp_path):
    assert read_text(tmp_path, "symbol,quantity,cost,price\nVTI,10,2000,280\n").holdings[0].cost is None


def test_a_bare_cost_beside_a_unit_cost_is_the_total(tmp_path):
    assert read_text(tmp_path, "symbol,quantity,cost,unit cost\nVTI,10,2000,200\n").holdings[0].cost == 2000


@pytest.mark.parametrize(
    "name",
    [
        "SPX290119P04500500",
        "SPXW  290119P04500500",
        " -SPX290119P4500.5",
        "SPX 01/19/2029 4500.50 P",
        "spx Jan 19 '29 $4500.5 Put",
        "SPX 19JAN29 4500.5 P",
        '"SPX 1/19/2029 Put $4,500.50"',
        "SPX 2029-01-19 4500.5 put",
        "SPX 290119 P 4500.50",
    ],
)
def test_an_option_is_read_in_each_spelling(tmp_path, name):
    export = read_text(tmp_path, f"symbol,quantity,price\n{name},2,3\n")
    assert rows(export) == [("SPX 2029-01-19 4500.5 put", "option", 2, 3, 600, None)]


@pytest.mark.parametrize("day", ["2029-01-19", "1/19/29", "19/01/2029", "19.01.2029", "19-Jan-2029", "20290119"])
def test_an_option_is_read_from_its_own_columns(tmp_path, day):
    export = read_text(tmp_path, f"symbol,quantity,option_type,strike,expiration\nSPY,-1,Call,600,{day}\nVTI,5,,,\n")
    assert [row[:3] for row in rows(export)] == [("SPY 2029-01-19 600 call", "option", -1), ("VTI", "stock", 5)]


@pytest.mark.parametrize(
    ("row", "expected"),
    [
        ("SPY,1,5,call,,2029-01-19", "SPY OPTION"),
        ("SPY,1,5,,600,", "SPY OPTION"),
        ("SPY,1,5,call,600,02/03/2029", "SPY OPTION"),
        ("SPY JAN 600 CALL,1,5,,,", "SPY JAN 600 CALL"),
        ("SPY291341C00600000,1,5,,,", "SPY291341C00600000"),
        ("SPY290119C0060,1,5,,,", "SPY290119C0060"),
        ("XOM1290119C00100000,1,5,,,", "XOM 2029-01-19 100 call"),
    ],
)
def test_an_unclear_or_adjusted_option_does_not_pass_for_a_stock(tmp_path, row, expected):
    export = read_text(tmp_path, f"symbol,quantity,price,option_type,strike,expiration\n{row}\n")
    assert rows(export) == [(expected, "other", 1, 5, None, None)]


@pytest.mark.parametrize(
    ("table", "expected"),
    [
        ("price,avg cost\n91282CZZ7,5000,98,97", ("91282CZZ7", "bond", 5000, 98, 4900, 4850)),
        ("price,type\nBND,10,73,bond", ("BND", "stock", 10, 73, 730, None)),
        ("price,side\nTSLA,10,340,short", ("TSLA", "stock", -10, 340, -3400, None)),
        ("price,position\nTSLA,10,340,Short", ("TSLA", "stock", -10, 340, -3400, None)),
        ("price\nCASH,10,75", ("CASH", "stock", 10, 75, 750, None)),
        ("price\nNOK,100,", ("NOK", "stock", 100, None, None, None)),
        ("price\nVTI,ten,280", ("VTI", "stock", None, 280, None, None)),
        ("price,value\nVTI,10,280,#REF!", ("VTI", "stock", 10, 280, None, None)),
        ("price,currency\nSAP,5,200,EUR", ("SAP", "other", 5, None, None, None)),
        ("price\nSAP,5,€200", ("SAP", "other", 5, None, None, None)),
        ("price\nSHOP,5,C$150", ("SHOP", "other", 5, None, None, None)),
        ("price (GBP)\nBP,5,4", ("BP", "other", 5, None, None, None)),
        ("currency\nCASH,500,EUR", ("EUR CASH", "other", 500, None, None, None)),
    ],
)
def test_a_row_gives_only_the_dollars_that_it_shows(tmp_path, table, expected):
    assert rows(read_text(tmp_path, f"symbol,quantity,{table}\n")) == [expected]


@pytest.mark.parametrize("row", ["CASH,500,,", "Cash,,,500", "cash,500,1,500", "$CASH,500,,", "USD,500,1.00,"])
def test_cash_is_a_quantity_or_a_value(tmp_path, row):
    assert read_text(tmp_path, f"symbol,quantity,price,value\n{row}\n").cash == 500


def test_cash_is_unknown_without_a_row_for_it(tmp_path):
    assert read_text(tmp_path, "symbol,quantity\nVTI,1\n").cash is None


@pytest.mark.parametrize("row", ["CASH,lots,", "CASH,,", "CASH,--,", "CASH,1,850.00,"])
def test_unreadable_cash_fails_the_file(tmp_path, row):
    text = f"symbol,quantity,price\nVTI,1,280\nBND,1,70\n{row}\n"
    assert "Line 4 is cash, and its amount cannot be read" in refusal(tmp_path, text)


def test_one_share_of_cash_is_too_unclear_to_read(tmp_path):
    assert "Line 2 can be cash, or one share" in refusal(tmp_path, "symbol,quantity,price\nCASH,1,1850\n")


@pytest.mark.parametrize(
    "row", ["AAPL", "AAPL 10 230", ",10,230", "AAPL,1,000,230", "AAPL,ten,much", "Total Market Index,,900", ",,900"]
)
def test_a_row_that_cannot_be_understood_is_named(tmp_path, row):
    export = read_text(tmp_path, f"symbol,quantity,value\nVTI,1,280\n{row}\nBND,1,70\n")
    assert [each.line for each in export.unread] == [3]


@pytest.mark.parametrize(
    ("row", "remark"),
    [
        ("AAPL,ten,230,", '"ten" under "quantity" cannot be read as a number.'),
        ("AAPL,10,230,23000", 'the value of "AAPL" is not its quantity times its price.'),
        ("AAPL,10,230,-2300", "the quantity contradicts the value, so it is left unknown."),
        ("Total,,,300", "the file states a total of $300.00, but its rows add up to $280.00."),
        ("Retirement funds", '"Retirement funds" is only text, and is left out.'),
        ("SAP,5,200 EUR,", '"SAP" is in "EUR" and the file has no rate, so its value in dollars is unknown.'),
        ("AAPL,\x1b[2J,230,", '"\\x1b[2J" under "quantity" cannot be read as a number.'),
    ],
)
def test_a_remark_names_the_line_and_the_cause(tmp_path, row, remark):
    export = read_text(tmp_path, f"symbol,quantity,price,value\nVTI,1,280,280\n{row}\n")
    assert export.remarks == (f"Line 3: {remark}",)


def test_a_sentence_under_a_plain_table_is_not_dropped_in_silence(tmp_path):
    export = read_text(tmp_path, "symbol,quantity\nVTI,1\n\nalso 100 shares of Apple\n")
    assert export.remarks == ('Line 4: "also 100 shares of Apple" is only text, and is left out.',)


@pytest.mark.parametrize("last_row", ["KO,5,60.00", "KO,5,60.5\nPEP,1,150", "$CASH,500", "$CASH,500,", "# my notes"])
def test_a_table_needs_no_final_line_break(tmp_path, last_row):
    assert read_text(tmp_path, f"symbol,quantity,price\nVTI,1,280.00\nBND,2,70.25\n{last_row}").remarks == ()


@pytest.mark.parametrize("price", ["", "6", "60.", "60.1"])
def test_a_last_cell_that_looks_cut_gets_a_remark(tmp_path, price):
    export = read_text(tmp_path, f"symbol,quantity,price\nVTI,1,280.00\nBND,2,70.25\nKO,5,{price}")
    assert "may be cut short" in export.remarks[0]


def test_a_typed_title_gives_the_date_and_asks_for_no_totals(tmp_path):
    export = read_text(tmp_path, "Positions for Ann as of 10/21/2026\nsymbol,quantity\nVTI,1\n")
    assert export.as_of.date().isoformat() == "2026-10-21"


def test_a_repeated_symbol_keeps_its_rows_and_a_closed_position_has_none(tmp_path):
    export = read_text(tmp_path, "symbol,quantity\nVTI,1\nKO,0\nVTI,1\n")
    assert [row.line for row in export.holdings] == [2, 4]


@pytest.mark.parametrize(
    ("table", "quantities"),
    [
        ("VTI,30,\nVTI,10,2024-01-05\nVTI,20,2025-01-06", [30]),
        ("VTI,10,2024-01-05\nVTI,10,2025-01-06", [10, 10]),
    ],
)
def test_lots_count_once_with_or_without_their_position(tmp_path, table, quantities):
    export = read_text(tmp_path, f"symbol,quantity,date acquired\n{table}\n")
    assert [row.quantity for row in export.holdings] == quantities


def test_a_column_of_rates_converts_through_a_row_in_dollars(tmp_path):
    text = "Symbol,Quantity,PositionValue,CurrencyPrimary,FXRateToBase\nSAP,5,1000,EUR,1\nVTI,1,280,USD,0.8\n"
    assert read_text(tmp_path, text).holdings[0].value == 1250


@pytest.mark.parametrize(
    ("cell", "amount"),
    [
        ("$1,234.56", "1234.56"),
        ("($315.00)", "-315"),
        ("-$0.06", "-0.06"),
        ("$-0.06", "-0.06"),
        ("+$1.20 ", "1.2"),
        ("315.00-", "-315"),
        ("\u22125", "-5"),
        (".1250", "0.125"),
        ("1.234,56", "1234.56"),
        ("1\u00a0234,56 USD", "1234.56"),
        ("1'234.56", "1234.56"),
        ("1E-05", "0.00001"),
    ],
)
def test_a_number_is_read_as_people_write_it(tmp_path, cell, amount):
    assert read_text(tmp_path, f"symbol;quantity\n$CASH;{cell}\n").cash == Decimal(amount)


@pytest.mark.parametrize("cell", ["NaN", "inf", "1e99", "1.2.3", "12%", "1k", "--5", "(-5)", "1$5", "1_000", "10²"])
def test_what_is_no_number_is_unknown(tmp_path, cell):
    assert read_text(tmp_path, f"symbol,quantity,price\nVTI,{cell},280.00\n").holdings[0].quantity is None


@pytest.mark.parametrize(("price", "quantity"), [("280,50", "1234"), ("280.50", "1.234")])
def test_other_numbers_settle_the_decimal_mark(tmp_path, price, quantity):
    export = read_text(tmp_path, f"symbol;quantity;price\nVTI;1.234;{price}\n")
    assert export.holdings[0].quantity == Decimal(quantity)


def test_a_quantity_with_another_decimal_mark_than_the_amounts_is_unknown(tmp_path):
    assert read_text(tmp_path, "symbol;quantity;price;value\nKO;5.000;$60.00;$300000.00\n").holdings[0].quantity is None


def test_a_decimal_mark_that_nothing_settles_is_not_guessed(tmp_path):
    assert 'Line 2 has "1.234"' in refusal(tmp_path, "symbol;quantity\nVTI;1.234\n")


@pytest.mark.parametrize(
    ("last_row", "equity"),
    [("Sum,20,,5100", 5100), ("Everything,20,,5100", 5100), ("SUM,100,51,5100", 10_200), ("CASH,,,5100", 10_200)],
)
def test_a_last_row_of_sums_is_no_holding_whatever_it_is_called(tmp_path, last_row, equity):
    text = f"symbol,quantity,price,value\nAAPL,10,230,2300\nVTI,10,280,2800\n{last_row}\n"
    assert total(read_text(tmp_path, text)) == equity


@pytest.mark.parametrize(
    ("description", "kind", "value"),
    [
        ("1/19/2029 260 call", "option", 6400),
        ("Jan 2029 260 call", "other", None),
        ("Nasdaq 100 Call ETF", "stock", 64),
    ],
)
def test_an_option_that_only_its_description_names_is_never_taken_for_shares(tmp_path, description, kind, value):
    [row] = read_text(tmp_path, f"symbol,description,quantity,price\nAAPL,{description},2,32\n").holdings
    assert (row.kind, row.value) == (kind, value)
