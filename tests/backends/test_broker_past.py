"""What both brokers must tell of an account's past. The clock starts on the Tuesday after a holiday, at 10:14."""

import random
from collections import Counter
from datetime import date

import pytest

from backends.protocol import ActivityBackend, PastPrices
from schemas.instruments import Instrument, signed
from schemas.times import UtcTime
from tests.harness import alpaca, schwab
from tests.harness.adapters import adapter_of, failure_of
from tests.harness.brokers import close_of
from tests.harness.pasts import Past

DAY = 86_400
CALLS = {"alpaca": alpaca.CALL, "schwab": schwab.CALL}
THE_CALL = "SPY 2036-06-20 540 call"
CLOSES = {date(2026, 5, 20): 500, date(2026, 5, 21): 505, date(2026, 5, 22): 510}


@pytest.fixture(params=[alpaca.AlpacaStandIn, schwab.SchwabStandIn], ids=["alpaca", "schwab"])
async def broker(request, tmp_path, clock):
    async with request.param(tmp_path, clock).running() as stand_in:
        if stand_in.name == "schwab":
            stand_in.log_in(expires_in=1000 * DAY)  # so that no request is for a token
        yield stand_in


@pytest.fixture
def backend(broker, pool):
    return adapter_of(broker, pool)


@pytest.fixture
def past(backend, broker):
    return Past(backend, broker)


def test_it_has_a_past(backend):
    assert isinstance(backend, ActivityBackend)
    assert isinstance(backend, PastPrices)


async def test_a_fill_is_the_trade_that_a_snapshot_shows(broker, backend, past):
    broker.trade(3, 101)
    await past.catch_up()
    assert [fill.trade for fill in past.fills] == (await backend.history()).trades


async def test_only_deposits_and_withdrawals_are_transferred(broker, past, clock):
    broker.deposit(5000, at=clock.now - 300 * DAY)
    broker.dividend(7, at=clock.now - 30 * DAY)
    broker.deposit(-200)
    await past.catch_up()
    assert past.moves() == [("deposit", 5000, 5000, ()), ("dividend", 7, 0, ()), ("withdrawal", -200, -200, ())]
    assert past.movements[0].moved_at == UtcTime.at(clock.now - 300 * DAY)


@pytest.mark.parametrize(
    ("change", "shares", "delivery"),
    [(-2, 0, []), (2, 0, []), (-2, 200, [("SPY", 200, 540, -108_000)]), (2, -200, [("SPY", -200, 540, 108_000)])],
    ids=["a held one expires", "a written one expires", "exercised", "assigned"],
)
async def test_an_option_that_ends_closes_at_0(broker, past, change, shares, delivery):
    broker.end_option(CALLS[broker.name], change, shares)
    await past.catch_up()
    assert sorted(past.trades()) == [*delivery, (THE_CALL, change, 0, 0)]
    assert past.moves() == []


async def test_a_row_that_is_listed_ten_days_late_is_found(broker, past, clock):
    broker.trade(1)
    broker.deposit(1)
    await past.catch_up()
    broker.trade(2, at=clock.now - 10 * DAY)
    broker.deposit(2, at=clock.now - 10 * DAY)
    await past.catch_up()
    assert (len(past.fills), len(past.movements)) == (2, 2)


async def test_a_pending_deposit_counts_once_it_is_booked_weeks_later(broker, past, clock):
    row = broker.deposit(5000)
    booked = row.get("status", "VALID")
    row["status"] = "pending" if broker.name == "alpaca" else "PENDING"
    for _ in range(3):
        await past.catch_up()
        clock.now += 9 * DAY
    assert past.moves() == []
    row["status"] = booked
    await past.catch_up()
    assert past.cash == 5000


async def test_a_cancelled_deposit_never_counts(broker, past):
    broker.deposit(5000)["status"] = "canceled" if broker.name == "alpaca" else "INVALID"
    await past.catch_up()
    assert past.moves() == []


async def test_a_transfer_whose_amount_cannot_be_read_has_no_known_value(broker, past):
    broker.deposit(5000).update(net_amount="lots", netAmount="lots")
    await past.catch_up()
    assert past.moves() == [("adjustment", 0, None, ())]


async def test_a_transfer_with_no_id_or_time_is_an_error(broker, backend):
    row = {"activity_type": "CSD", "net_amount": "5", "type": "ACH_RECEIPT", "netAmount": 5}
    with broker.answering("/activities", [row]), broker.answering("/transactions", [row]):
        failure = await failure_of(backend.activity(None))
    assert failure.code == "bad_backend_reply"
    assert "a transfer has no id or no time" in str(failure)


async def test_a_fill_whose_price_cannot_be_read_is_no_trade_but_names_its_holding(broker, past):
    row = broker.trade(3)
    row.get("transferItems", [row])[-1]["price"] = "?"
    await past.catch_up()
    assert past.fills == []
    assert [(m.kind, m.transferred, m.symbols) for m in past.movements] == [("adjustment", 0, ("SPY",))]


async def test_having_caught_up_it_asks_at_most_twice(broker, past, clock):
    for number in range(450):
        broker.trade(1, at=clock.now - 3600 - 600 * number)
    await past.catch_up()
    assert len(past.fills) == 450
    for _ in range(2):
        assert await past.catch_up() <= 2


async def test_another_worker_goes_on_from_a_cursor_after_a_long_pause(broker, past, pool, clock):
    await past.catch_up()
    broker.deposit(5, at=clock.now + DAY)
    clock.now += 200 * DAY
    past.backend = adapter_of(broker, pool)
    await past.catch_up()
    assert past.cash == 5


async def test_a_cursor_that_cannot_be_read_starts_again(broker, past, clock):
    broker.deposit(5, at=clock.now - 100 * DAY)
    past.cursor = "17"
    await past.catch_up()
    assert past.cash == 5


async def state_of(backend):
    holdings = await backend.holdings()
    quantities = Counter({Instrument.of(row): row.quantity for row in [*holdings.stocks, *holdings.options]})
    return holdings.account.balance, quantities


@pytest.mark.parametrize("seed", range(4))
async def test_the_first_state_with_fills_and_movements_is_the_last_state(broker, backend, past, clock, seed):
    """Rows are listed late, and between any two pages."""
    chance = random.Random(seed)
    broker.hold("KO", 50)
    cash, quantities = await state_of(backend)
    deposited = 0
    for _ in range(25):
        clock.now += chance.choice([1, 600, DAY, 20 * DAY])
        for _ in range(chance.choice([0, 1, 3, 130])):
            size = chance.choice([-3, -1, 1, 2])
            broker.trade(size, chance.randint(1, 200), chance.choice(["KO", "SPY", CALLS[broker.name]]), clock.now - 60)
        for _ in range(chance.choice([0, 1, 60])):
            amount = chance.choice([-700, 20, 5000])
            broker.deposit(amount, at=clock.now - chance.uniform(0, DAY))
            broker.dividend(chance.randint(1, 9), at=clock.now - chance.uniform(0, DAY))
            deposited += amount
        if chance.random() < 0.3:
            change = chance.choice([-1, 1])
            broker.end_option(CALLS[broker.name], change, chance.choice([0, -100 * change]), clock.now - DAY)
        for _ in range(chance.choice([0, 1, 3])):
            await past.read_page()
    await past.catch_up()  # this may only finish a pass that began before the last rows were listed
    await past.catch_up()

    for trade in (fill.trade for fill in past.fills):
        quantities[Instrument.of(trade)] += signed(trade.side, trade.quantity)
    assert (cash + past.cash, quantities) == await state_of(backend)
    assert sum(movement.transferred for movement in past.movements) == deposited
    assert {request.method for request in broker.requests} == {"GET"}


async def prices(backend, *seconds, symbol="SPY"):
    return await backend.prices_at(symbol, [UtcTime.at(time) for time in seconds])


async def test_a_close_is_known_from_the_close_on(broker, backend, clock):
    broker.set_closes("SPY", CLOSES)
    thursday = close_of("2026-05-21")
    assert await prices(backend, thursday, thursday - 1, clock.now - DAY, thursday - 2 * DAY) == [505, 500, 510, None]
    assert len(broker.requests) == 1


async def test_a_time_in_the_present_session_gets_the_latest_price_and_not_the_unfinished_bar(broker, backend, clock):
    broker.set_closes("SPY", CLOSES | {date(2026, 5, 26): 511}, last=520)
    assert await prices(backend, clock.now - 2 * 3600, clock.now) == [510, 520]


async def test_the_latest_price_is_not_given_for_an_earlier_time_of_the_session(broker, backend, clock):
    """Or the benchmark's return since any time today would be 0."""
    broker.set_closes("SPY", CLOSES, last=520)
    assert await prices(backend, clock.now - 600, clock.now) == [None, 520]
    assert await prices(backend, clock.now - DAY, clock.now - 1800) == [510, None]


@pytest.mark.parametrize(("minutes", "price"), [(10, 520), (30, 511)])
async def test_today_s_bar_is_used_once_delayed_data_has_the_close(broker, backend, clock, minutes, price):
    broker.set_closes("SPY", CLOSES | {date(2026, 5, 26): 511}, last=520)
    broker.free_plan = True
    clock.now = close_of("2026-05-26") + 60 * minutes
    assert await prices(backend, clock.now) == [price]


async def test_a_quote_that_has_split_before_the_bars_is_not_compared_with_them(broker, backend, clock):
    broker.set_closes("SPY", {date(2026, 5, 22): 255})
    broker.history["SPY"] = CLOSES
    assert await prices(backend, close_of("2026-05-22"), clock.now) == [510, None]


async def test_a_stock_that_has_stopped_trading_has_no_price(broker, backend):
    broker.set_closes("SPY", {date(2026, 4, 1): 9})
    assert await prices(backend, close_of("2026-04-02"), close_of("2026-05-22")) == [9, None]


async def test_an_unknown_symbol_has_no_prices(backend, clock):
    assert await prices(backend, clock.now - 5 * DAY, clock.now, symbol="NOPE") == [None, None]


async def test_no_times_cost_no_request(broker, backend):
    assert await prices(backend) == []
    assert broker.requests == []
