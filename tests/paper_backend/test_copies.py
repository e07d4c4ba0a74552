"""A paper copy of a positions export: what it opens with, and how it is then priced."""

import contextlib
from datetime import date
from decimal import Decimal
from types import SimpleNamespace

import pytest

from backends.fanout import fetch_snapshot
from backends.holdings_file.export import UnreadRow
from backends.platform import PlatformBackend
from foliocast.playback.player import Player
from foliocast.recordings import lines, rewind
from paper_backend import accounts, database
from paper_backend.copies.opening import opening_of
from paper_backend.errors import RequestRefused
from paper_backend.real_prices import RealPrices
from paper_backend.repository.copies import CopyRepository
from paper_backend.simulated import SimulatedPrices
from schemas import wire
from schemas.events import EventMark
from schemas.instruments import Instrument
from schemas.rules.option_model import expiry_of
from schemas.rules.splits import Close
from schemas.times import UtcTime
from tests.harness.adapters import failure_of, snapshot_of, warnings_of
from tests.harness.exports import copy_of, export, row
from tests.harness.paper import Feed, all_valuations, announced, option, trade, whole_activity

DAY = 86_400
KO = Instrument("KO")
CALL = Instrument("KO", "call", Decimal(450), date(2026, 6, 19))
EXPIRED = CALL._replace(expiration=date(2026, 5, 22))
SAMPLE = export(row(KO, 100, 500, cost=20_000), row(CALL, 1, "53.20", cost=4000))
"""Worth 56,320. The market's own price of KO is under 100."""


@pytest.fixture
def opening(clock):
    async def opening(*rows, **options):
        return await copy_of(export(*rows, **options), SimulatedPrices(clock), clock)

    return opening


@pytest.fixture
def open_copy(paper, pool, clock):
    """Opens the account `copy`, and returns what the harness's `trade` takes."""

    async def open_copy(exported):
        opening = await copy_of(exported, paper.source, clock)
        paper.open_account("copy", "copy-token", start=opening.start)
        return SimpleNamespace(client=PlatformBackend(pool, paper.url, "copy-token", clock=clock), opening=opening)

    return open_copy


def held(opening):
    return {str(each.instrument): (each.quantity, each.avg_price) for each in opening.start.holdings}


async def mark(client, symbol="KO"):
    return (await client.quotes([symbol]))[symbol].last


async def reset(paper, clock):
    opening = await opening_of(CopyRepository(paper.db).original("copy"), paper.source, clock)
    accounts.reset(paper.db, "copy", opening.at, opening.start)
    return opening


async def test_a_file_that_can_be_copied_exactly_needs_no_remark(clock):
    assert (await copy_of(SAMPLE, SimulatedPrices(clock), clock)).remarks == []


async def test_rows_of_one_symbol_are_merged_under_any_spelling(opening):
    copy = await opening(row("BRK/B", 10, 470, cost=3000), row("BRK B", 30, 470, cost=13_000))
    assert held(copy) == {"BRK/B": (40, 400)}


async def test_a_long_and_a_short_row_leave_the_larger_side_at_its_own_cost(opening):
    assert held(await opening(row(KO, 30, 70, cost=1500), row(KO, -10, 70, cost=-900))) == {"KO": (20, 50)}


async def test_a_row_with_no_cost_costs_its_starting_price_and_is_named(opening):
    copy = await opening(row(KO, 10, 70, cost=500), row(KO, 10, 70))
    assert held(copy) == {"KO": (20, 60)}
    assert copy.remarks == ["With no cost in the file, these have their starting price as their cost: KO (line 3)."]


async def test_a_row_with_no_price_starts_at_the_market_s(opening, clock):
    copy = await opening(row(KO, 10), cash=None)
    assert copy.start.equity == 10 * SimulatedPrices(clock).mark_at(KO, clock())


async def test_a_row_with_only_a_value_starts_at_that_value(opening):
    assert (await opening(row(KO, 8, value="333"), cash="0")).start.equity == 333


async def test_a_value_that_is_not_quantity_times_price_is_named_and_the_price_holds(opening):
    copy = await opening(row("VT", 10, "80.50", value="8050", cost=700))
    assert copy.remarks == [
        "VT (line 2) is worth 805.00 at a price of 80.50, and the file says 8,050.00.",
        "The copy is worth 1,805.00. At the file's values it would be worth 9,050.00.",
    ]


@pytest.mark.parametrize("quantities", [["0"], ["5", "-5"], ["-2.5"]])
async def test_a_stock_that_is_not_held_still_gives_its_options_its_price(opening, clock, quantities):
    copy = await opening(*(row(KO, quantity, 500) for quantity in quantities), row(CALL, 1, 60))
    market = SimulatedPrices(clock, anchors=copy.start.copy.anchors)
    assert (market.mark_at(KO, clock()), market.mark_at(CALL, clock())) == (500, 60)


async def test_an_option_that_cannot_start_at_its_price_is_named(opening):
    copy = await opening(row(KO, 1, 500, cost=1), row(CALL, 1, 49, cost=1))
    assert copy.remarks[0].startswith("KO 2026-06-19 450 call (line 3) starts at 50.00, the nearest")


@pytest.mark.parametrize(
    ("unheld", "reason", "value"),
    [
        (row("912797ZZ1", 10_000, "99.5", value=9950, kind="bond"), "is a bond", "9,950.00"),
        (row("Stable value fund", 5, 10), "has no ticker", "50.00"),
        (row("ESZ6", 1, 6000, value=125, kind="other"), "is not a stock, a fund or a standard option", "125.00"),
        (row(EXPIRED, -2, "1.50"), "has expired", "-300.00"),
        (row(KO, "-2.5", 70), "is short by a fraction of a share", "-175.00"),
        (row(CALL, "0.5", 2), "has a fraction of a contract", "100.00"),
        (row("GONE", 500, 0), "has too low a price to be simulated", "0.00"),
        (row(KO, 0, 70, value=12), "has a value and a quantity of 0", "12.00"),
    ],
)
async def test_what_cannot_be_held_becomes_cash_and_is_named(opening, unheld, reason, value):
    copy = await opening(unheld)
    assert held(copy) == {}
    assert copy.start.balance == 1000 + Decimal(value.replace(",", ""))
    assert copy.remarks == [f"{unheld.instrument} (line 2) {reason}, so it becomes {value} of cash."]


async def test_the_cash_that_is_given_replaces_the_file_s_and_a_bond_is_added_to_it(clock):
    exported = export(row("912797ZZ1", 1000, 99, value=990, kind="bond"), cash="-400")
    assert (await copy_of(exported, SimulatedPrices(clock), clock, Decimal("5.00"))).start.balance == 995


@pytest.mark.parametrize(
    ("exported", "refusal"),
    [
        (export(unread=(UnreadRow(line=7, problem="its cells are shifted"),)), "Line 7: its cells are shifted"),
        (export(row(KO, None, 70, value=700)), "Line 2: KO has no quantity"),
        (export(row(EXPIRED, 1)), r"\(line 2\) has expired, and the file has no value"),
        (export(row(KO, "1e30", 1)), "The quantity in line 2 is over 1,000,000,000"),
        (export(row(KO, 1, 70), cash="-100"), "would owe 30.00 more than it holds"),
    ],
)
async def test_a_file_that_gives_no_sound_account_is_refused(clock, exported, refusal):
    with pytest.raises(RequestRefused, match=refusal):
        await copy_of(exported, SimulatedPrices(clock), clock)


async def test_a_copy_opens_at_the_file_s_prices_with_no_profit(open_copy):
    snapshot = await snapshot_of((await open_copy(SAMPLE)).client)
    rows = snapshot["stock_positions"] + snapshot["option_positions"]
    assert [(each["current_price"], each["avg_price"], each["day_pl"]) for each in rows] == [
        (500, 200, 0),
        (Decimal("53.20"), 40, 0),
    ]
    assert snapshot["account"]["starting_balance"] == snapshot["summary"]["equity"] == 56_320
    assert (snapshot["summary"]["total_pl"], snapshot["summary"]["day_pl"]) == (0, 0)


async def test_on_the_first_day_the_positions_gains_add_up_to_the_account_s(open_copy, clock):
    copy = await open_copy(SAMPLE)
    clock.now += 3600
    await trade(copy, "sell", 30, "KO")
    snapshot = await snapshot_of(copy.client)
    gains = sum(each["day_pl"] for each in snapshot["stock_positions"] + snapshot["option_positions"])
    assert gains == snapshot["summary"]["day_pl"] == snapshot["summary"]["equity"] - 56_320


async def test_on_the_second_day_a_position_s_gain_counts_from_midnight(open_copy, clock):
    copy = await open_copy(SAMPLE)
    clock.now += DAY
    [stock] = (await snapshot_of(copy.client))["stock_positions"]
    assert stock["day_pl"] == 100 * (await copy.client.quotes(["KO"]))["KO"].change


async def test_another_account_keeps_the_market_s_prices(open_copy, paper, clock):
    assert await mark((await open_copy(SAMPLE)).client) == 500
    assert await mark(paper.client) == SimulatedPrices(clock).mark_at(KO, clock())


async def test_a_sale_fills_at_the_anchored_bid(open_copy, paper):
    await trade(await open_copy(export(row("PENNY", 1_000_000, "0.0035"))), "sell", 1_000_000, "PENNY")
    assert paper.ledger("copy").balance() == 1000 + 3499


async def test_a_resting_order_fills_when_the_anchored_price_first_reaches_it(open_copy, paper, clock):
    copy = await open_copy(SAMPLE)
    own = SimulatedPrices(clock, anchors=copy.opening.start.copy.anchors)
    bids = {second: own.price_at(KO, second).bid for second in range(int(clock()), int(clock()) + 3000)}
    highest_at = max(bids, key=bids.get)
    assert highest_at > clock()
    await trade(copy, "sell", 1, "KO", limit_price=bids[highest_at])
    clock.now += 3000
    paper.matcher.catch_up()
    [fill] = paper.ledger("copy").fills()
    assert (fill.executed_at.timestamp(), fill.ticket.price) == (highest_at, bids[highest_at])


async def test_an_option_is_settled_at_the_anchored_close(open_copy, paper, clock):
    copy = await open_copy(SAMPLE)
    clock.now = expiry_of(CALL.expiration)
    close = await mark(copy.client)
    assert close > 450
    assert paper.ledger("copy").balance() == 1000 + 100 * (close - 450)


async def test_the_past_begins_at_the_opening_equity_with_no_deposit(open_copy, clock):
    copy = await open_copy(SAMPLE)
    opened_at = UtcTime.at(clock())
    clock.now += DAY
    assert (await all_valuations(copy.client))[0].equity == 56_320
    assert await copy.client.prices_at("KO", [opened_at]) == [500]
    assert [page.movements for page in await whole_activity(copy.client)] == [[]]


async def test_a_copy_on_margin_can_only_sell_until_its_cash_is_back(open_copy):
    copy = await open_copy(export(row(KO, 100, 500, cost=1), cash="-2000"))
    assert copy.opening.remarks[0].startswith("The buying power is -2,000.00")
    assert (await failure_of(trade(copy, "buy", 1, "F"))).code == "rejected"
    await trade(copy, "sell", 10, "KO")
    await trade(copy, "buy", 1, "F")
    assert "negative_buying_power" not in warnings_of(await snapshot_of(copy.client))


async def test_a_short_stock_s_collateral_is_at_its_anchored_price(open_copy):
    copy = await open_copy(export(row(KO, -10, 500), cash="10000"))
    assert (await snapshot_of(copy.client))["account"]["buying_power"] == 2500


async def test_a_call_with_no_cover_is_named_and_can_be_bought_back(open_copy, paper):
    copy = await open_copy(export(row(CALL, -1, 2, cost=-500)))
    assert "nothing covers a written call on KO" in copy.opening.remarks[-1]
    await trade(copy, "buy", 1, "KO", **option(CALL))
    assert (await snapshot_of(copy.client))["account"]["buying_power"] == 1000 - 201


async def test_a_reset_starts_the_copied_holdings_at_the_file_s_prices_again(open_copy, paper, clock):
    copy = await open_copy(SAMPLE)
    clock.now += 3 * DAY
    await trade(copy, "sell", 100, "KO")
    await reset(paper, clock)
    snapshot = await snapshot_of(copy.client)
    assert [(each["quantity"], each["current_price"]) for each in snapshot["stock_positions"]] == [(100, 500)]
    assert (snapshot["summary"]["equity"], snapshot["summary"]["total_pl"]) == (56_320, 0)


async def test_a_reset_turns_an_option_that_has_expired_since_into_what_it_was_first_worth(open_copy, paper, clock):
    copy = await open_copy(export(row(KO, 1, 500), row(CALL, 1)))
    clock.now += 60 * DAY
    assert (await reset(paper, clock)).start.balance == copy.opening.start.equity - 500


async def test_a_recording_of_a_copy_replays_to_its_cash_holdings_and_costs(open_copy, paper, clock, tmp_path):
    pennies = [row("PENNY", 1_000_000, "0.0035", cost=349), row("TINY", 1_000_000, "0.000035", cost=40)]
    copy = await open_copy(export(*SAMPLE.holdings, *pennies, row("F", 3333, 12, cost=20_000)))
    await trade(copy, "sell", 500_000, "TINY")
    events = [event for event in announced(paper) if event.subject == "copy"]
    messages = [(EventMark(seq, event.time), wire.encode(event)) for seq, event in enumerate(events, 1)]
    snapshot = await fetch_snapshot(copy.client, began=UtcTime.at(clock()), ttl=0, event=messages[-1][0])
    recording = rewind.recording(snapshot, rewind.events_shown_by(snapshot, messages, None))
    assert recording[-1].event.type == "trade.executed"
    with contextlib.closing(database.connect(tmp_path / "replay.db", durable=False)) as db:
        player = Player(db)
        for line in recording:
            player.apply(lines.parse(line.encoded().decode(), "unused"))
        replayed = player.accounts["copy"].ledger
        assert replayed.balance() == paper.ledger("copy").balance()
        assert replayed.holdings() == paper.ledger("copy").holdings()


async def test_a_deleted_copy_leaves_nothing_of_its_file(open_copy, paper, clock):
    await open_copy(SAMPLE)
    accounts.delete(paper.db, "copy", clock())
    assert CopyRepository(paper.db).original("copy") is None


class TestOnRealPrices:
    @pytest.fixture
    def source(self, clock):
        feed = Feed()
        feed.set(KO, 510, clock(), previous_close=480)
        feed.set(CALL, 62, clock(), previous_close=40)
        return RealPrices(feed, clock)

    async def test_it_opens_at_the_broker_s_prices_with_no_profit(self, open_copy):
        snapshot = await snapshot_of((await open_copy(SAMPLE)).client)
        summary = snapshot["summary"]
        assert (summary["equity"], summary["total_pl"], summary["day_pl"]) == (58_200, 0, 0)
        assert [each["day_pl"] for each in snapshot["stock_positions"] + snapshot["option_positions"]] == [0, 0]

    async def test_an_old_cost_is_not_taken_for_a_split(self, open_copy, source, clock):
        source.feed.reported_splits = None
        copy = await open_copy(export(row(KO, 10, 500, cost=510)))
        clock.now += DAY
        source.feed.set(KO, 510, clock())
        assert (await snapshot_of(copy.client))["summary"]["equity"] == 6100

    async def test_a_split_after_the_opening_is_noticed(self, open_copy, source, clock):
        source.feed.reported_splits = None
        copy = await open_copy(export(row(KO, 10, 500, cost=2550)))
        clock.now += DAY
        source.feed.set(KO, 255, clock())
        assert "possible_split" in warnings_of(await snapshot_of(copy.client))

    async def test_a_price_far_from_the_file_s_is_named_as_a_possible_split(self, open_copy):
        copy = await open_copy(export(row(KO, 10, 2040, cost=1)))
        assert "KO (line 2) is at 510, far from the file's 2,040. If it has split" in copy.opening.remarks[1]

    async def test_a_fund_that_the_broker_cannot_quote_becomes_cash(self, open_copy):
        copy = await open_copy(export(row("FXAIX", 10, 203)))
        assert copy.opening.remarks[0] == "FXAIX (line 2) has no price at feed, so it becomes 2,030.00 of cash."
        assert (await snapshot_of(copy.client))["summary"]["equity"] == 3030

    async def test_a_share_class_takes_the_broker_s_spelling(self, open_copy, source, clock):
        source.feed.set(Instrument("BRK.B"), 470, clock())
        [stock] = (await snapshot_of((await open_copy(export(row("BRK/B", 2, 460)))).client))["stock_positions"]
        assert (stock["symbol"], stock["market_value"]) == ("BRK.B", 940)

    async def test_the_past_has_the_opening_equity_and_then_the_closes(self, open_copy, source, clock):
        source.feed.reported_splits = None
        source.feed.histories["KO"] = [Close(date(2026, 5, 26), Decimal(515))]
        copy = await open_copy(export(row(KO, 10, 500, cost=510)))
        clock.now += 8 * 3600
        assert [each.equity for each in await all_valuations(copy.client)] == [6100, 6150]
