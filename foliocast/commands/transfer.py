"""`foliocast account deposit` and `foliocast account withdraw`."""

import asyncio
import contextlib
import time
from collections.abc import Iterator
from decimal import Decimal

from backends.http import HttpPool
from foliocast.bootstrap import wiring
from foliocast.commands.account import named_account, wait_until_published
from foliocast.home.databases import paper_database
from foliocast.settings import Settings
from paper_backend import accounts, order_prices, transfers
from paper_backend.account_markets import AccountMarkets
from paper_backend.errors import RequestRefused
from paper_backend.ledger import Ledger
from paper_backend.real_prices import RealPrices
from paper_backend.simulated import SimulatedPrices
from paper_backend.splits.watch import CheckedPrices, SplitWatch
from schemas.errors import CommandFailed, Failure, Misconfigured
from schemas.instruments import Instrument
from schemas.rules.matching import Prices


def deposit(settings: Settings, account_id: str, amount: Decimal) -> None:
    with _caught_up_ledger(settings, account_id) as ledger:
        balance = transfers.deposit(ledger, amount, time.time())
        print(f"Deposited {amount:,} in {account_id}. Its cash is now {balance:,.2f}.", flush=True)


def withdraw(settings: Settings, account_id: str, amount: Decimal) -> None:
    with _caught_up_ledger(settings, account_id) as ledger:
        prices = asyncio.run(_prices_of_short_stocks(settings, ledger))
        balance = transfers.withdraw(ledger, amount, prices, time.time())
        print(f"Withdrew {amount:,} from {account_id}. Its cash is now {balance:,.2f}.", flush=True)


@contextlib.contextmanager
def _caught_up_ledger(settings: Settings, account_id: str) -> Iterator[Ledger]:
    """After the block, a read on any running stack shows what it changed."""
    named_account(settings, account_id)
    with paper_database(settings.paper_path) as db:
        transfers.catch_up(db, time.time())
        try:
            yield Ledger(db, account_id)
        except RequestRefused as refusal:
            raise CommandFailed(f"No cash was moved. {refusal}") from None
        wait_until_published(settings, db)


async def _prices_of_short_stocks(settings: Settings, ledger: Ledger) -> Prices:
    shorts = order_prices.short_stocks(ledger)
    if not shorts:
        return {}
    account = ledger.account()
    if account.prices == "simulated":
        return await order_prices.fetch(AccountMarkets(ledger.db, SimulatedPrices(time.time)).of(account), shorts)
    refusal = f"No cash was moved. {account.account_id} has short stock, so its buying power needs real prices."
    if accounts.kind_of(settings.prices) == "simulated":
        raise Misconfigured(f"{refusal} Set FOLIOCAST_PRICES to its broker.")
    try:
        prices, doubts = await _broker_prices(settings, ledger, shorts)
    except Misconfigured as error:
        raise Misconfigured(f"{refusal} {error}") from None
    except Failure as failure:
        raise CommandFailed(f"{refusal} {failure}") from None
    if doubts:
        raise CommandFailed(" ".join([refusal, *(doubt.message for doubt in doubts.values())]))
    return prices


async def _broker_prices(settings: Settings, ledger: Ledger, instruments: list[Instrument]) -> CheckedPrices:
    login = settings.price_login()
    assert login is not None
    pool = HttpPool()
    try:
        source = RealPrices(wiring.price_feed(login, pool, time.time), time.time)
        watch = SplitWatch(ledger.db, source, time.time, changed=lambda: None)
        return await watch.prices(ledger, source, instruments)
    finally:
        await pool.close()
