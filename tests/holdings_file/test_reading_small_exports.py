"""A broker's layout with few columns, no footer or an unusual row is still read."""

import pytest

from tests.harness.export_samples import read_text, refusal, rows, total

SCHWAB = (
    '"Positions for account Joint ...310 as of 10:05 AM ET, 2026/03/02"\n\n'
    "Symbol,Quantity,Price,Market Value,Asset Type\n"
    "KO,10,$60.00,$600.00,Equity\n"
)
SCHWAB_CASH = "Cash & Cash Investments,--,--,$400.00,Cash and Money Market\n"
SCHWAB_TOTAL = "Account Total,--,--,--,--\n"
ETRADE = (
    "Account Summary\nAccount,Net Account Value\n\n"
    "View Summary - All Positions\nSymbol,Security type(s),Sort by,Sort order,\n"
    "Symbol,Last Price $,Qty #,Value $\n"
    "KO,60,10,600\n"
)
ETRADE_END = "CASH,,,400,\nTOTAL,,,1000,\n"
FIDELITY = (
    "Account Number,Account Name,Symbol,Description,Quantity,Last Price,Current Value\n"
    "X1,Joint,KO,COCA COLA,10,$60.00,$600.00\n"
)
PERIOD = 'Statement,Header,Field Name,Field Value\nStatement,Data,Period,"March 2, 2026"\n'
POSITIONS = (
    "Open Positions,Header,DataDiscriminator,Asset Category,Currency,Symbol,Quantity,Cost Basis,Close Price,Value\n"
    "Open Positions,Data,Summary,Stocks,USD,KO,10,500,60,600\n"
)
POSITIONS_TOTAL = "Open Positions,Total,,Stocks,USD,,,500,,600\n"
CASH_REPORT = "Cash Report,Data,Ending Cash,Base Currency Summary,400\n"

WHOLE = {
    "totals of dashes": SCHWAB + SCHWAB_CASH + SCHWAB_TOTAL,
    "cash and no totals": SCHWAB + SCHWAB_CASH,
    "futures": SCHWAB
    + "Futures Cash,--,--,$450.00,--\nFutures Positions Market Value,--,--,-$50.00,--\n"
    + SCHWAB_TOTAL,
    "a footer and no totals": ETRADE + "CASH,,,400\nGenerated at Mar 2 2026 10:05 AM ET\n",
    "a lot of unknown date": ETRADE + "   --,60,4,240\n   03/04/2021,60,6,360\n" + ETRADE_END,
    "only a lot of unknown date": ETRADE + "   --,60,10,600\n" + ETRADE_END,
    "a linked bank account": FIDELITY + "b7,Checking,**,,--,--,$400.00\n",
    "a statement with no totals": PERIOD + CASH_REPORT + POSITIONS,
    "a section in another language": PERIOD + POSITIONS.replace("Open Positions", "Posiciones abiertas") + CASH_REPORT,
}


@pytest.mark.parametrize("ending", ["\n", ""], ids=["a final line break", "none"])
@pytest.mark.parametrize("name", WHOLE)
def test_a_small_export_is_read(tmp_path, name, ending):
    export = read_text(tmp_path, WHOLE[name].rstrip("\n") + ending)
    assert ([row[:3] for row in rows(export)], export.cash, export.unread) == ([("KO", "stock", 10)], 400, ())


@pytest.mark.parametrize(
    "text",
    [
        SCHWAB,
        ETRADE,
        ETRADE + "VMFXX,1,400,400\n",
        ETRADE + "CASH,,,40",
        PERIOD + POSITIONS,
        PERIOD + POSITIONS + "Cash Report,Data,Starting Cash,Base Currency Summary,300\n",
    ],
)
def test_one_that_ends_before_its_cash_is_refused(tmp_path, text):
    assert "incomplete" in refusal(tmp_path, text)


def test_a_summary_without_its_row_names_no_account(tmp_path):
    assert read_text(tmp_path, ETRADE + ETRADE_END).accounts == ()


def test_futures_cash_of_unknown_amount_is_an_unread_row(tmp_path):
    export = read_text(tmp_path, SCHWAB + "Futures Cash,--,--,--,--\n" + SCHWAB_CASH + SCHWAB_TOTAL)
    assert [row.line for row in export.unread] == [5]


def test_a_statement_of_positions_alone_says_that_cash_is_left_out(tmp_path):
    export = read_text(tmp_path, PERIOD + POSITIONS + POSITIONS_TOTAL)
    assert total(export) == 600
    assert "cash is left out" in export.remarks[0]


def test_cash_in_an_unnamed_base_currency_gets_a_remark(tmp_path):
    foreign = "Open Positions,Data,Summary,Stocks,EUR,SAP,1,150,200,200\n"
    export = read_text(tmp_path, PERIOD + POSITIONS + foreign + CASH_REPORT)
    assert export.cash == 400
    assert "taken as dollars" in export.remarks[-1]


def test_a_future_that_names_its_custodian_has_no_value(tmp_path):
    future = "Open Positions,Data,Summary,Futures - Held with a UK branch,USD,ESH9,1,300000,6010,300500\n"
    export = read_text(tmp_path, PERIOD + POSITIONS + future + CASH_REPORT)
    assert rows(export)[-1] == ("ESH9", "other", 1, 6010, None, None)


def test_a_german_statement_of_cash_alone_is_checked_by_its_net_value(tmp_path):
    text = (
        "Kontoinformation,Header,Feldname,Feldwert\nKontoinformation,Data,Basiswährung,USD\n"
        "Nettovermögenswert,Header,Assetklasse,Vorheriger Gesamtwert,Aktueller Gesamtwert\n"
        "Nettovermögenswert,Data,Barmittel,300,400\nNettovermögenswert,Data,Gesamt,300,400\n"
    )
    assert read_text(tmp_path, text).cash == 400
