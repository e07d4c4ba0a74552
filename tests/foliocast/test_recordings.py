import json
from decimal import Decimal

import httpx
import pytest
from msgspec.structs import replace

from backends.platform import PREFIX
from foliocast.playback.player import Player
from foliocast.recordings import lines, reading, rewind
from foliocast.recordings.fields import InvalidLine
from paper_backend import database
from paper_backend.app import PaperRoutes
from paper_backend.order_book import OrderBook
from schemas.errors import CommandFailed
from schemas.events import EventMark
from schemas.times import UtcTime
from tests.harness.adapters import pick
from tests.harness.agent import exact
from tests.harness.processes import ROOT
from tests.harness.samples import option, snapshot, stock

DAY = (ROOT / "examples" / "recordings" / "ordinary-day.jsonl").read_text()
BOND = "91282CZZ7"


@pytest.fixture
def player(tmp_path):
    player = Player(database.connect(tmp_path / "paper.db", durable=False))
    yield player
    player.db.close()


def read(tmp_path, content):
    (tmp_path / "day.jsonl").write_bytes(content.encode() if isinstance(content, str) else content)
    return [line for _, line in reading.read(tmp_path / "day.jsonl")]


def event(step="executed", trade_id="t", subject="a", **data):
    terms = {"trade_id": trade_id, "symbol": "SPY", "side": "buy", "quantity": 1, "price": 100, **data}
    return json.dumps({"type": f"trade.{step}", "subject": subject, "time": "2026-05-26T14:00:00Z", "data": terms})


def opened(**data):
    return json.dumps({"type": "account.opened", "subject": "a", "time": "2026-05-26T14:00:00Z", "data": data})


async def replayed(player, recording):
    """The account after these lines, as the paper backend reports it."""
    for line in recording:
        player.apply(line)
    account = player.accounts["a"]
    app = PaperRoutes(player.db, account.market, account.market.clock, lambda: None, catches_up=False).app()
    headers = {"Authorization": f"Bearer {account.token}"}
    async with httpx.AsyncClient(transport=httpx.ASGITransport(app), base_url="http://paper", headers=headers) as http:
        replies = [exact((await http.get(PREFIX + route)).text) for route in ("/account", "/positions")]
    return replies[0] | replies[1]


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + DAY,
        DAY.replace("\n", "\r\n"),
        DAY.replace("\n", "\r"),
        "\n" + DAY.replace("\n", " \n\t\n").rstrip(),
        DAY.replace("+00:00", "Z"),
        DAY.replace("SPY", "\uff33\uff30\uff39", 1),
        DAY.replace("T13:", " 09:").replace("09:00:00+00:00", "09:00:00-0400").replace(" 09:35", "t13:35"),
        DAY.replace('"buy"', '" Buy"').replace("SPY", "spy").replace("trade.executed", "Trade.Executed"),
        DAY.replace('"quantity": 10', '"Quantity": "10"').replace("535.8", "535.80"),
    ],
)
def test_a_recording_saved_another_way_reads_the_same(tmp_path, content):
    assert read(tmp_path, content) == read(tmp_path, DAY)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ('{"type": "trade.executed",', "truncated"),
        ("[]", "Expected `object`"),
        ("[" * 50_000, "Expected `object`"),
        ('{"data":' * 50_000, "nested too deeply"),
        ("x" * (lines.MAX_LINE_LENGTH + 1), "is over"),
        (event().replace("Z", ""), "no UTC offset"),
        (event().replace("2026-05-26T", "05/06/2026 "), "not a time"),
        (event(price=None), "`data.price` is missing"),
        (event(price="1,50"), "price"),
        (event(quantity=0), "`quantity` must be above 0"),
        (event(price=-1), "`price`"),
        (event(side="short"), "side"),
        (event(strike=5), "`option_type` and `expiration`"),
        (event(subject=""), "subject"),
        (opened(balance=-(10**13)), "not -10000000000000"),
        (opened(balance=1, starting_balance=1e25), "`starting_balance`"),
        (event().encode().replace(b"SPY", b"caf\xe9"), "not UTF-8"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_broken_line_is_named_with_its_cause(tmp_path, line, cause):
    with pytest.raises(CommandFailed, match=f"day.jsonl, line 3: .*{cause}"):
        read(tmp_path, f"{event()}\n\n".encode() + (line.encode() if isinstance(line, str) else line))


def test_a_recording_is_read_as_a_stream(tmp_path):
    (tmp_path / "day.jsonl").write_text(event() + "\nnot JSON")
    assert next(reading.read(tmp_path / "day.jsonl"))[0] == 1


@pytest.mark.parametrize(
    ("second", "cause"),
    [
        (event(trade_id="u", side="sell", quantity=2), "Cannot sell 2 SPY: the account holds 1"),
        (event(trade_id="u", quantity=1000), "Insufficient buying power"),
        (event(quantity=5), "already executed"),
        (event("cancelled"), "already executed"),
        (DAY.splitlines()[0].replace("paper-001", "a"), "first line"),
    ],
)
def test_what_cannot_have_happened_is_refused(tmp_path, player, second, cause):
    first, second = read(tmp_path, f"{event()}\n{second}")
    player.apply(first)
    with pytest.raises(InvalidLine, match=cause):
        player.apply(second)


def test_a_trade_told_twice_or_before_its_plan_is_applied_once(tmp_path, player):
    for line in read(tmp_path, "\n".join([event(), event(), event("planned")])):
        player.apply(line)
    ledger = player.accounts["a"].ledger
    assert ledger.balance() == 99_900
    assert OrderBook(ledger).open_orders(player.accounts["a"].market.now) == []


def test_the_opening_line_is_worked_back_through_the_trades(tmp_path):
    trades = [event(trade_id="1", quantity=5, price=120), event(trade_id="2", side="sell", quantity=5, price=130)]
    opened, *rest = rewind.recording(snapshot(1000, [stock()]), read(tmp_path, "\n".join(trades)))
    [position] = opened.content.stock_positions
    assert opened.content.balance == 950
    assert position.quantity == 10
    assert position.avg_price == Decimal(90)
    assert len(rest) == 2


def test_a_sale_from_long_to_short_and_what_came_before_it_go_into_the_opening_line(tmp_path, player):
    trades = [event(trade_id="1", side="sell", quantity=12), event(trade_id="2", quantity=4)]
    now = snapshot(1000, [stock(quantity=-6, value=-600)])
    recording = rewind.recording(now, read(tmp_path, "\n".join(trades)))
    for line in recording:
        player.apply(line)
    ledger = player.accounts["a"].ledger
    assert len(recording) == 2
    assert ledger.balance() == 1000
    assert ledger.holdings()[0].quantity == -6


def bond(quantity=10_000, value=9850):
    return replace(stock(BOND, quantity, value, gain=150), avg_price=Decimal(97), current_price=Decimal("98.5"))


@pytest.mark.parametrize("quantity", [10_000, 10], ids=["in face value", "in thousands"])
async def test_a_broker_s_bond_replays_at_its_value_and_its_gain(player, quantity):
    [row] = (await replayed(player, rewind.recording(snapshot(1000, [bond(quantity)]), [])))["positions"]
    assert pick(row, "market_value", "unrealized_pl") == (9850, 150)


def test_an_option_on_ten_shares_replays_at_its_value(player):
    [opening] = rewind.recording(snapshot(1000, options=[option(quantity=2, value=80)]), [])
    player.apply(opening)
    assert player.accounts["a"].ledger.account().opening_equity == 1080


@pytest.mark.parametrize(("side", "held"), [("buy", [bond()]), ("sell", [])])
def test_a_bond_s_trade_goes_into_the_opening_line(tmp_path, side, held):
    trades = [event(trade_id="1", symbol=BOND, side=side, quantity=10_000, price=97), event(trade_id="2")]
    opening, *rest = rewind.recording(snapshot(1000, [stock(), *held]), read(tmp_path, "\n".join(trades)))
    assert opening.content.balance == 1100
    assert [line.event.data.trade_id for line in rest] == ["2"]


def test_an_order_for_a_bond_reserves_nothing_in_a_replay(tmp_path, player):
    planned = read(tmp_path, event("planned", symbol=BOND, quantity=1000, price=97))
    for line in rewind.recording(snapshot(100_000), planned):
        player.apply(line)
    assert OrderBook(player.accounts["a"].ledger).open_orders(player.accounts["a"].market.now) == []


def test_a_bond_with_no_price_is_not_recorded():
    with pytest.raises(CommandFailed, match=f"no price for {BOND}"):
        rewind.recording(snapshot(1000, [replace(bond(value=None), current_price=None)]), [])


def test_a_broker_s_stock_with_no_price_is_recorded_at_its_cost():
    [opening] = rewind.recording(snapshot(1000, [replace(stock(value=None), current_price=None)]), [])
    assert [(each.quantity, each.avg_price) for each in opening.content.stock_positions] == [(10, 100)]


async def test_a_recording_may_spell_one_company_in_several_ways(tmp_path, player):
    lots = [{"symbol": symbol, "quantity": 10, "avg_price": 100} for symbol in ("BRK.B", "BRK/B")]
    recording = [opened(balance=1000, stock_positions=lots), event(symbol="BRK-B", price=121)]
    account = await replayed(player, read(tmp_path, "\n".join(recording)))
    rows = [pick(row, "symbol", "quantity", "avg_price", "current_price") for row in account["positions"]]
    assert rows == [("BRK.B", 21, 101, 121)]


def test_the_opening_line_is_worked_back_through_a_trade_under_another_spelling(tmp_path):
    [line] = read(tmp_path, event(symbol="BRKB", quantity=4))
    opening = rewind.recording(snapshot(1000, [replace(stock(), symbol="BRK.B")]), [line])[0].content
    assert [(position.symbol, position.quantity) for position in opening.stock_positions] == [("BRK.B", 6)]


async def test_what_an_account_had_gained_before_its_recording_is_not_that_day_s_profit(tmp_path, player):
    [line] = read(tmp_path, event(price=500))
    now = snapshot(
        1000, [replace(stock(), avg_price=Decimal(140), current_price=Decimal(500), market_value=Decimal(5000))]
    )
    assert (await replayed(player, rewind.recording(now, [line])))["day_pl"] == 0


async def test_an_opening_position_s_day_pl_counts_from_its_opening_price(tmp_path, player):
    lot = {"symbol": "SPY", "quantity": 10, "avg_price": 50, "current_price": 97}
    account = await replayed(player, read(tmp_path, f"{opened(balance=1000, stock_positions=[lot])}\n{event()}"))
    assert [row["day_pl"] for row in account["positions"]] == [30]


def test_trades_are_recorded_in_their_order_when_the_clock_stepped_back_between_them():
    messages = []
    for seq, time in enumerate(["14:00:00", "13:50:09", "13:50:10"], start=1):
        body = event(trade_id=str(seq)).replace("14:00:00", time).encode()
        messages.append((EventMark(seq, UtcTime.parse(f"2026-05-26T{time}Z")), body))
    now = snapshot(1000, [stock()])
    now = replace(now, freshness=replace(now.freshness, event_seq=3))
    assert [line.event.data.trade_id for line in rewind.events_shown_by(now, messages, None)] == ["1", "2", "3"]


@pytest.mark.parametrize(("event_seq", "reason", "opening"), [(2, "split", 40), (1, "split", 40), (2, "no_split", 30)])
def test_no_trade_from_before_a_split_is_undone_even_if_the_split_s_event_follows_the_snapshot(
    event_seq, reason, opening
):
    time = "2026-05-27T14:00:00Z"
    split = json.dumps({"type": "account.changed", "subject": "a", "time": time, "data": {"reason": reason}})
    bodies = [event(quantity=10, price=400), split]
    messages = [(EventMark(seq, UtcTime.parse(time)), body.encode()) for seq, body in enumerate(bodies, start=1)]
    now = snapshot(1000, [stock(quantity=40, value=4000)])
    now = replace(
        now, account=replace(now.account, account_id="a"), freshness=replace(now.freshness, event_seq=event_seq)
    )
    opened, *_ = rewind.recording(now, rewind.events_shown_by(now, messages, None))
    assert [position.quantity for position in opened.content.stock_positions] == [opening]


def test_the_opening_lines_of_two_accounts_are_two_events():
    one = snapshot()
    other = replace(one, account=replace(one.account, account_id="other"))
    [[first], [second]] = rewind.recording(one, []), rewind.recording(other, [])
    assert (first.event.source, first.event.id) != (second.event.source, second.event.id)
