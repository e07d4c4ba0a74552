"""Each broker's export gives the figures that it states."""

from datetime import date
from decimal import Decimal

import pytest

from backends.holdings_file.reading import read_export
from schemas.errors import Failure
from schemas.instruments import Instrument
from tests.harness.export_samples import SAMPLES, read_text, refusal, rows, sample_text, total

WHOLE = {
    "schwab": (2650, 65000),
    "fidelity": (3750, 54850),
    "vanguard": (1650, 35000),
    "etrade": (1250, 18000),
    "ibkr": (9100, 30000),
    "plain": (1850, 25000),
    "schwab_all_accounts": (-300, 8000),
    "fidelity_plan": (990, 16500),
    "vanguard_plan": (200, 4000),
    "etrade_lots": (100, 7000),
    "ibkr_currencies": (1600, 9460),
    "ibkr_german": (1000, 3300),
}


@pytest.mark.parametrize("name", SAMPLES)
def test_a_sample_gives_its_cash_and_its_total(name):
    export = read_export(SAMPLES[name])
    assert (export.cash, total(export)) == WHOLE[name]


@pytest.mark.parametrize("name", ["schwab", "fidelity", "vanguard", "etrade", "ibkr", "plain", "etrade_lots"])
def test_an_ordinary_file_needs_no_remark(name):
    export = read_export(SAMPLES[name])
    assert (export.remarks, export.unread) == ((), ())


@pytest.mark.parametrize(
    ("name", "row"),
    [
        ("schwab", ("BRK/B", "stock", 10, 470, 4700, 3600)),
        ("schwab", ("AAPL 2029-01-19 260 call", "option", -1, 32, -3200, -3550)),
        ("schwab", ("91282CZZ7", "bond", 10000, 98.5, 9850, 9700)),
        ("schwab_all_accounts", ("CASH", "stock", 20, 75, 1500, None)),
        ("schwab_all_accounts", ("SWVXX", "stock", 4000, 1, 4000, 4000)),
        ("fidelity", ("NVDA 2029-01-19 90 put", "option", -1, 12, -1200, -1450)),
        ("fidelity_plan", ("31565A999", "other", 400, 25, 10000, 8000)),
        ("fidelity_plan", ("STABLE VALUE FUND", "other", 500, 1, 500, None)),
        ("fidelity_plan", ("06051XZZ3", "bond", 5000, Decimal("100.2"), 5010, 5000)),
        ("vanguard", ("VTI", "stock", 75.5, 280, 21140, None)),
        ("vanguard_plan", ("TOTAL BOND MARKET TRUST", "other", 50, 20, 1000, None)),
        ("etrade", ("QQQ 2029-01-19 500 put", "option", 1, 40, 4000, 4200)),
        ("etrade_lots", ("AAPL", "stock", 30, 230, 6900, 5400)),
        ("ibkr", ("TSLA", "stock", -10, 340, -3400, -3600)),
        ("ibkr", ("MSFT 2029-01-19 450 call", "option", 1, 90, 9000, 8250)),
        ("ibkr_currencies", ("SAP", "other", 5, 240, 1200, 1080)),
        ("ibkr_currencies", ("BRK B", "stock", 10, 470, 4700, 4000)),
        ("ibkr_currencies", ("T 4 11/15/31", "bond", 2000, 98, 1960, 1940)),
        ("ibkr_german", ("AAPL", "stock", 10, 230, 2300, 2000)),
    ],
)
def test_a_holding_has_its_kind_and_figures(name, row):
    assert row in rows(read_export(SAMPLES[name]))


def test_an_option_is_named_by_its_terms():
    option = read_export(SAMPLES["plain"]).holdings[2].instrument
    assert option == Instrument("SPY", "call", Decimal(600), date(2029, 1, 19))


@pytest.mark.parametrize(
    ("name", "moment"),
    [
        ("schwab", "2026-12-28T21:15:00+00:00"),
        ("schwab_all_accounts", "2026-11-02T14:40:00+00:00"),
        ("fidelity", "2026-12-28T21:20:00+00:00"),
        ("fidelity_plan", "2026-11-03T02:12:00+00:00"),
        ("etrade", "2026-12-28T21:25:00+00:00"),
        ("ibkr_currencies", "2026-10-30T20:00:00+00:00"),
    ],
)
def test_the_file_s_own_time_is_new_york_s(name, moment):
    assert read_export(SAMPLES[name]).as_of.isoformat() == moment


@pytest.mark.parametrize(
    ("name", "part", "value"),
    [
        ("fidelity", "z40017731", 19850),
        ("fidelity", "rollover ira", 35000),
        ("fidelity", "0156", 35000),
        ("fidelity", "Rollover IRA 238900156", 35000),
        ("schwab_all_accounts", "Roth IRA", 3000),
        ("schwab_all_accounts", "...207", 5000),
        ("schwab_all_accounts", "207", 5000),
        ("fidelity_plan", "70412", 16500),
        ("etrade", "6120", 18000),
        ("ibkr", "u7300415", 30000),
    ],
)
def test_an_account_is_picked_by_number_name_or_last_digits(name, part, value):
    assert total(read_export(SAMPLES[name], part)) == value


def test_all_accounts_are_listed_whichever_is_picked():
    assert read_export(SAMPLES["fidelity"], "7731").accounts == ("Individual Z40017731", "Rollover IRA 238900156")


def test_a_choice_that_matches_nothing_lists_the_accounts():
    with pytest.raises(Failure, match=r'No account matches "roth"\. It has "Individual Z40017731", "Rollover IRA'):
        read_export(SAMPLES["fidelity"], "roth")


def test_a_choice_that_matches_two_accounts_is_refused(tmp_path):
    text = "account,symbol,quantity\n1107,VTI,1\n2207,VTI,2\n"
    assert '2 accounts match "07". It has "1107", "2207"' in refusal(tmp_path, text, "07")


def test_a_row_without_an_account_is_unread_when_one_is_picked(tmp_path):
    export = read_text(tmp_path, "account,symbol,quantity\nira,VTI,1\n,BND,2\n", "ira")
    assert [row.line for row in export.unread] == [3]


def test_statements_of_two_accounts_in_one_file_add_up(tmp_path):
    assert total(read_text(tmp_path, sample_text("ibkr") + sample_text("ibkr_currencies"))) == 39460


def test_a_foreign_position_without_a_rate_has_no_value(tmp_path):
    text = sample_text("ibkr_currencies").replace("Open Positions,Total,,Stocks,USD,,,,,,1080,,1200,120,\n", "")
    assert ("SAP", "other", 5, None, None, None) in rows(read_text(tmp_path, text))


def test_a_statement_s_table_of_rates_converts_its_base_currency(tmp_path):
    rates = "Base Currency Exchange Rate,Header,Currency,Rate\nBase Currency Exchange Rate,Data,USD,0.5\n"
    assert read_text(tmp_path, sample_text("ibkr_german") + rates).cash == 1600


def test_cash_in_a_base_currency_without_a_rate_is_refused(tmp_path):
    text = sample_text("ibkr").replace("Base Currency,USD", "Base Currency,CHF")
    assert 'The cash on line 15 is in "CHF"' in refusal(tmp_path, text)


def test_a_statement_whose_currency_column_is_not_known_is_refused(tmp_path):
    text = sample_text("ibkr_german").replace(",Währung,Symbol", ",Valuta,Symbol")
    assert "The columns of the position on line 8 are not known" in refusal(tmp_path, text)


def test_a_note_between_an_account_and_its_header_is_not_its_name(tmp_path):
    export = read_text(tmp_path, sample_text("schwab_all_accounts").replace("...914\n", "...914\nChecked today\n"))
    assert export.accounts == ("Individual ...207", "Roth_IRA ...914")


def test_a_future_s_contract_size_is_not_taken_for_its_value(tmp_path):
    future = "Open Positions,Data,Summary,Futures,USD,ESH9,1,50,6000,300000,6010,300500,500,\nCodes,Header"
    export = read_text(tmp_path, sample_text("ibkr").replace("Codes,Header", future))
    assert rows(export)[-1] == ("ESH9", "other", 1, 6010, None, None)


def test_lots_that_do_not_add_up_to_their_position_are_unread(tmp_path):
    export = read_text(tmp_path, sample_text("etrade_lots").replace("230.00,10.0000", "230.00,11.0000"))
    assert [row.line for row in export.unread] == [7, 8]


def test_the_real_schwab_file_gives_its_value_column(reference):
    export = read_export(reference / "holdings" / "schwab_positions.csv")
    assert (export.cash, total(export)) == (Decimal("500.21"), Decimal("15684.26"))


def test_the_real_schwab_file_s_edited_total_gets_a_remark(reference):
    export = read_export(reference / "holdings" / "schwab_positions.csv")
    assert export.remarks[-1].startswith("Line 11: the file states a total of $101,500.00")


def test_the_real_vanguard_file_gives_its_value_column(reference):
    export = read_export(reference / "holdings" / "vanguard_positions_and_transactions.csv")
    assert (export.cash, total(export)) == (Decimal("543.21"), Decimal("34099.31"))
