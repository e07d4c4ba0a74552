"""`foliocast approvals`, `approve` and `reject`."""

import asyncio
import select
import sys
import time

from foliocast.commands.account_names import chosen_account
from foliocast.commands.oversight_access import OversightSettings, opened
from foliocast.terminal import json_lines, oversight_view
from portfolio.orders.oversight import AccountOrder, Oversight
from schemas import wire
from schemas.errors import CommandFailed, printable
from schemas.gated_orders import UNSENT
from schemas.rules.gate import approval
from schemas.times import UtcTime


async def show_waiting(settings: OversightSettings, *, as_json: bool) -> None:
    async with opened(settings) as oversight:
        waiting = await oversight.waiting()
        approved = await oversight.approved()
    if as_json:
        listed = {"approvals": waiting, "approved": approved}
        fields = {name: [oversight_view.order_fields(*each) for each in orders] for name, orders in listed.items()}
        json_lines.print_line(wire.encode(fields))
        return
    if waiting:
        for each in waiting:
            print(oversight_view.order_text(*each), end="\n\n")
        print("Settle one with `foliocast approve TRADE_ID` or `foliocast reject TRADE_ID`.")
    else:
        print("No order waits for approval.")
    for _, order in approved:
        assert order.approval is not None
        print(printable(f"{order.trade_id} is approved and not yet sent: {order.approval.text}", 2000))


async def approve(settings: OversightSettings, trade_id: str, account: str | None, *, ask: bool) -> None:
    async with opened(settings) as oversight:
        found = await _find(oversight, settings, trade_id, account)
        obstacle = approval.why_not_waiting(found.order, UtcTime.at(time.time()))
        if obstacle:
            raise CommandFailed(printable(obstacle, 1000))
        print(oversight_view.order_text(*found), flush=True)
        if ask and not await _agrees():
            raise CommandFailed("Nothing was approved. The order goes on waiting, until you reject it or it expires.")
        await oversight.approve(found)
        halt = await oversight.halt_of(found.account)
    print(f"Approved {trade_id}. It is sent if the agent confirms it again within 15 minutes.")
    if halt is not None:
        print("But trading is halted, which outranks an approval. See `foliocast rules`.")


async def reject(settings: OversightSettings, trade_id: str, account: str | None) -> None:
    async with opened(settings) as oversight:
        rejected = await oversight.reject(await _find(oversight, settings, trade_id, account))
    assert rejected.approval is not None
    print(f"Rejected {trade_id}, which will not be sent: {printable(rejected.approval.text, 2000)}")


async def _find(oversight: Oversight, settings: OversightSettings, trade_id: str, account: str | None) -> AccountOrder:
    found = await oversight.named(trade_id)
    if account is not None:
        chosen = await chosen_account(settings, account)
        found = [each for each in found if chosen.matches(each.account)]
    if not found:
        where = "There is" if account is None else f"{account} has"
        raise CommandFailed(f"{where} no order {trade_id}. `foliocast approvals` lists those that wait.")
    account_ids = sorted({printable(each.account.account_id) for each in found})
    if len(account_ids) > 1:
        raise CommandFailed(
            f"Several accounts have an order {trade_id}: {', '.join(account_ids)}. Say which with --account."
        )
    now = UtcTime.at(time.time())
    undecided = [each for each in found if each.order.state in UNSENT and not each.order.has_lapsed(now)]
    if len(undecided) > 1:
        raise CommandFailed(
            f"Several backends have an account {account_ids[0]} with an order {trade_id}. "
            "Give --account its name in FOLIOCAST_CONFIG."
        )
    return (undecided or found)[0]


async def _agrees() -> bool:
    if sys.stdin is None or not sys.stdin.isatty():
        raise CommandFailed("Nothing was approved, because there is no terminal to ask on. Use one, or give --yes.")
    print("Approve it? [y/N] ", end="", file=sys.stderr, flush=True)
    # Short waits, because Ctrl-C cannot end the process while one of its threads is reading.
    while True:
        readable, _, _ = await asyncio.to_thread(select.select, [sys.stdin], [], [], 0.2)
        if readable:
            return sys.stdin.buffer.readline().strip().lower() in (b"y", b"yes")
