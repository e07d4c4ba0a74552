from rich.console import Console

from foliocast.terminal import tables
from mcp_gateway.answers import EncodedStatus
from portfolio.results import SnapshotRead
from tests.harness.samples import snapshot, stock


def printed(*stocks):
    console = Console(force_terminal=True, color_system="standard", no_color=False, width=80)
    read = SnapshotRead(snapshot(stocks=stocks), "snapshot", age_ms=5)
    with console.capture() as capture:
        tables.print_answer(EncodedStatus(read.snapshot, max_positions=0).of(read), console)
    return capture.get()


def test_gains_are_green_and_losses_red():
    text = printed(stock(gain=1234.5), stock("KO", gain=-3))
    assert "\x1b[32m+1,234.50" in text
    assert "\x1b[31m    -3.00" in text


def test_a_backend_s_text_stays_text():
    assert r"[red]A\x1b[2J" in printed(stock("[red]A\x1b[2J"))
