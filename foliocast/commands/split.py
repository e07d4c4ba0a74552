"""`foliocast account split`: a split that the feed has not reported, entered by hand."""

import time
from datetime import date

from foliocast.commands.account import named_account, wait_until_published
from foliocast.home.databases import paper_database
from foliocast.settings import Settings
from paper_backend.database import transaction
from paper_backend.errors import RequestRefused
from paper_backend.ledger import Ledger
from paper_backend.order_book import OrderBook
from paper_backend.splits.by_hand import apply_by_hand
from schemas.errors import CommandFailed, Misconfigured, printable
from schemas.instruments import Instrument
from schemas.rules.holdings import Holding
from schemas.rules.splits import parse_ratio, written


def split(settings: Settings, account_id: str, symbol: str, ratio_text: str, ex_date: date | None) -> None:
    symbol = printable(symbol.strip().upper(), 60)
    try:
        ratio = parse_ratio(ratio_text)
    except ValueError as error:
        raise Misconfigured(f"{printable(ratio_text, 60)!r} is no RATIO. {error}.") from None
    named_account(settings, account_id)
    now = time.time()
    with paper_database(settings.paper_path) as db:
        ledger = Ledger(db, account_id)
        book = OrderBook(ledger)
        with transaction(db):
            before = _holdings_in(ledger, symbol)
            orders_before = len(book.open_orders(now))
            try:
                apply_by_hand(ledger, symbol, ratio, ex_date, now)
            except RequestRefused as refusal:
                raise CommandFailed(str(refusal)) from None
            after = _holdings_in(ledger, symbol)
            orders_ended = orders_before - len(book.open_orders(now))
        wait_until_published(settings, db)
    if ratio == 1:
        print(f"Noted that {symbol} did not split. {account_id} values and trades it at its price again.")
        return
    print(f"Applied a {written(ratio)} split of {symbol} to {account_id}. Open orders ended: {orders_ended}.")
    print(f"Before: {_listed(before)}")
    print(f"After:  {_listed(after)}")
    if before and before == after:
        print("Nothing was held from before the ex-date. If that was an earlier day, name it with --ex-date.")


def _holdings_in(ledger: Ledger, symbol: str) -> list[Holding]:
    key = Instrument(symbol).key
    return [holding for holding in ledger.holdings() if holding.instrument.key.symbol == key.symbol]


def _listed(holdings: list[Holding]) -> str:
    return ", ".join(f"{held.quantity:f} {held.instrument} at {held.avg_price}" for held in holdings) or "nothing"
