"""A file that was saved again gives the same figures. Half a file, or another kind of file, gives its cause."""

import csv
import io
import os
import random
import re
import unicodedata

import pytest

from backends.holdings_file.parsing.rows import MAX_LINES
from backends.holdings_file.reading import MAX_BYTES, read_export
from schemas.errors import Failure
from tests.harness.export_samples import SAMPLES, read_text, refusal, rows, sample_text, total


def figures(export):
    return rows(export), export.cash, export.unread


def saved_by_a_spreadsheet(text, delimiter=",", change=str):
    table = list(csv.reader(io.StringIO(text)))
    width = max(map(len, table))
    saved = io.StringIO()
    csv.writer(saved, delimiter=delimiter).writerows([*map(change, row), *[""] * (width - len(row))] for row in table)
    return saved.getvalue()


def with_decimal_comma(cell):
    if re.fullmatch(r"[-+$0-9,.]+%?", cell):
        return cell.translate(str.maketrans(",.", ".,"))
    return cell


SAVED_AGAIN = {
    "a BOM and CRLF": lambda text: "\ufeff" + text.replace("\n", "\r\n"),
    "CR": lambda text: text.replace("\n", "\r"),
    "no final line break": lambda text: text.rstrip("\n"),
    "blank rows": lambda text: text.replace("\n", "\n\n"),
    "a title": lambda text: "My holdings, for the agent\n\n" + text,
    "decomposed accents": lambda text: unicodedata.normalize("NFD", text),
    "lower case": str.lower,
    "padded rows": saved_by_a_spreadsheet,
    "tabs": lambda text: saved_by_a_spreadsheet(text, "\t", lambda cell: cell.replace("2,000", "2000")),
    "decimal commas": lambda text: saved_by_a_spreadsheet(text.replace('"2,000"', "2000"), ";", with_decimal_comma),
}


@pytest.mark.parametrize("change", SAVED_AGAIN)
@pytest.mark.parametrize("name", SAMPLES)
def test_a_file_that_was_saved_again_gives_the_same_figures(tmp_path, name, change):
    export = read_text(tmp_path, SAVED_AGAIN[change](sample_text(name)))
    assert figures(export) == figures(read_export(SAMPLES[name]))


def leaves_a_whole_file(name, kept):
    """The cuts that the manual lists as undetectable. What remains is exactly what a smaller export would be."""
    if name == "plain":
        last_row = kept.splitlines()[-1]
        return kept.endswith(b"\n") or last_row.count(b",") == 3 or last_row.startswith(b"CASH,")
    if name == "schwab_all_accounts":
        return kept.rstrip().splitlines()[-1].startswith(b'"Account Total"')
    if name == "vanguard_plan":
        return b"Trade Date" in kept and b"Plan Number" not in kept
    return False


@pytest.mark.parametrize("name", SAMPLES)
def test_a_file_cut_at_any_byte_is_refused_whole_or_remarked_on(tmp_path, name):
    data = SAMPLES[name].read_bytes()
    whole = read_export(SAMPLES[name])
    silent = []
    for length in range(len(data)):
        kept = data[:length]
        try:
            export = read_text(tmp_path, kept)
        except Failure:
            continue
        has_new_remark = bool(set(export.remarks) - set(whole.remarks))
        if figures(export) != figures(whole) and not has_new_remark and not leaves_a_whole_file(name, kept):
            silent.append(kept[-40:])
    assert silent == []


@pytest.mark.parametrize(
    ("name", "last_words", "cause"),
    [
        ("schwab", '"$28,0', "a quote on line 6 is never closed"),
        ("schwab", '"Asset Type",\n', "no row follows the header on line 3"),
        ("schwab", '"Fixed Income",\n', "ends on line 8 make up only 95.92% of it"),
        ("schwab_all_accounts", "Roth_IRA ...914\n", "it ends in the middle of line 14"),
        ("fidelity", "$165.00,Cash,\n", "ends on line 8 make up only 60.00% of it"),
        ("fidelity", "-$15", "it ends in the middle of line 6"),
        ("vanguard", "65.00,78", "it ends in the middle of line 3"),
        ("etrade", "7000.0000\n", "the row of totals that should follow line 13 is missing"),
        ("ibkr", "11900,2000,\n", "states a total of $30,000.00, but its rows add up to $21,000.00"),
        ("ibkr", "Base Currency,USD\n", "no Cash Report"),
        ("plain", "AAPL,1", "it ends in the middle of line 3"),
    ],
)
def test_half_a_file_is_refused_with_the_evidence(tmp_path, name, last_words, cause):
    kept, found, _ = sample_text(name).partition(last_words)
    assert cause in refusal(tmp_path, kept + found)


@pytest.mark.parametrize("name", [name for name in SAMPLES if name != "plain"])
def test_a_broker_s_file_cut_in_a_row_of_positions_is_refused(tmp_path, name):
    lines = sample_text(name).splitlines(keepends=True)
    last_holding = read_export(SAMPLES[name]).holdings[-1].line
    row = lines[last_holding - 1]
    assert "It is incomplete" in refusal(tmp_path, "".join(lines[: last_holding - 1]) + row[: len(row) // 2])


@pytest.mark.parametrize(
    ("name", "footer"), [("fidelity", '\n"The figures'), ("etrade", "\nGenerated"), ("vanguard", "\n\nAccount Number")]
)
def test_a_file_without_its_footer_still_reads(tmp_path, name, footer):
    export = read_text(tmp_path, sample_text(name).partition(footer)[0].rstrip("\n"))
    assert figures(export) == figures(read_export(SAMPLES[name]))


@pytest.mark.parametrize("between", ["", "\n", "\n\n", "\n\ufeff"])
@pytest.mark.parametrize("name", SAMPLES)
def test_an_export_that_was_pasted_twice_never_counts_twice(tmp_path, name, between):
    text = sample_text(name)
    try:
        export = read_text(tmp_path, text.rstrip("\n") + between + text)
    except Failure:
        return
    assert export.unread or figures(export) == figures(read_export(SAMPLES[name]))


@pytest.mark.parametrize(
    ("contents", "evidence"),
    [
        ("symbol,qty,price\nVTI,1,280\nsymbol,qty,price\nVTI,1,281\n", "the table on line 3 repeats the one on line 1"),
        ("symbol,qty\n" + "VTI,1\nKO,2\n" * 3, "the rows from line 4 repeat those from line 2"),
        (
            sample_text("vanguard") + sample_text("vanguard").replace("VTI,75.5", "VTI,80"),
            "has the same account and holding as line 2",
        ),
    ],
    ids=["at later prices", "without its header", "after a trade"],
)
def test_a_second_export_of_one_account_is_refused_with_its_line(tmp_path, contents, evidence):
    assert evidence in refusal(tmp_path, contents)


@pytest.mark.parametrize(
    "contents",
    [
        "symbol,qty,price\nVTI,1,10\nKO,1,10\nsymbol,qty,price\nVTI,2,10\n",
        "account,symbol,qty,price\n" + "".join(f"{name},VTI,1,10\n{name},KO,1,10\n" for name in ("his", "hers")),
        "symbol,qty,price,average cost\nVTI,1,10,8\nKO,1,10,8\nVTI,1,10,9\nKO,1,10,9\n",
    ],
    ids=["two tables", "two accounts", "lots"],
)
def test_rows_that_are_only_alike_all_count(tmp_path, contents):
    assert total(read_text(tmp_path, contents)) == 40


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        ("", "It is empty"),
        ("<html><body>Please log in</body></html>", "No row names the columns symbol and quantity"),
        ("symbol,price\nVTI,280\n", "The header on line 1 has no quantity"),
        ("symbol,quantity,Quantity\nVTI,1,2\n", 'two columns named "quantity"'),
        ("symbol,quantity\nVTI,0\n", "no holding and no cash"),
        ("Activity Date,Instrument,Trans Code,Quantity\n1/5/2026,KO,Buy,1\n", "Robinhood's activity report"),
        ("Date,Action,Symbol,Quantity,Price\n1/5/2026,Buy,KO,1,60\n", "history of transactions"),
        ("symbol,side,qty,price\nKO,sell,1,60\n", 'history of transactions ("sell" on line 2)'),
        ("symbol,quantity\nVTI,1\n".encode("utf-16"), "not UTF-8 text"),
        (b"PK\x03\x04\x14\x00\x06\x00", "may be a workbook"),
        ("symbol,quantity\nNESTLÉ,1\n".encode("cp1252"), "Line 2 is not UTF-8 text"),
    ],
)
def test_another_kind_of_file_is_refused_with_the_cause(tmp_path, contents, cause):
    assert cause in refusal(tmp_path, contents)


def test_a_refusal_names_the_file(tmp_path):
    assert refusal(tmp_path, "").startswith(str(tmp_path / "positions.csv"))


@pytest.mark.parametrize("make", [lambda path: None, os.mkdir, os.mkfifo], ids=["missing", "folder", "pipe"])
def test_what_is_no_file_is_unavailable(tmp_path, make):
    make(tmp_path / "positions.csv")
    with pytest.raises(Failure, match=r"positions\.csv cannot be opened") as raised:
        read_export(tmp_path / "positions.csv")
    assert raised.value.code == "backend_unavailable"


def test_a_file_past_the_limit_of_bytes_is_refused(tmp_path):
    assert "limit of 20 MB" in refusal(tmp_path, b"x" * (MAX_BYTES + 1))


def test_a_file_past_the_limit_of_lines_is_refused(tmp_path):
    assert "limit of 100,000 lines" in refusal(tmp_path, "symbol,quantity\n" + "VTI,1\n" * MAX_LINES)


def test_thousands_of_rows_are_all_read(tmp_path):
    assert total(read_text(tmp_path, "symbol,quantity,price\n" + "VTI,2,280.00\n" * 5_000)) == 2_800_000


@pytest.mark.parametrize("name", SAMPLES)
def test_random_damage_raises_nothing_but_a_failure_that_names_the_file(tmp_path, name):
    chance = random.Random(name)
    messages = []
    for _ in range(100):
        pieces = re.split("([,\n])", sample_text(name))
        for _ in range(3):
            pieces[chance.randrange(len(pieces))] = chance.choice(["", "0", "-1", '"', "\n", ",", "€5", *pieces[::9]])
        try:
            read_text(tmp_path, "".join(pieces))
        except Failure as failure:
            messages.append(str(failure))
    assert messages
    assert all("positions.csv" in message for message in messages)
