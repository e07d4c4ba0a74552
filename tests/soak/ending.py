"""Reading each account's end state from the backend, the bucket, the gateways and the audit trail."""

import asyncio
import time

from tests.soak.checks import end_state
from tests.soak.checks.ledger import Ledger
from tests.soak.record import exact

PATIENCE = 300
"""How long all may take to agree with the ledger. The budget alone can hold a rebuild back for a minute. Under a low
rate limit, keep-warm then leaves the history so little of it that its last fetch can take over two minutes."""


async def read_endings(record, backend, gateways, deployment):
    deadline = time.monotonic() + PATIENCE
    await asyncio.gather(*(_read_ending(account, backend, gateways, deadline) for account in record.accounts))
    while True:
        await _read_audit(record, deployment)
        traded = [account for account in record.accounts if account.books is not None]
        is_complete = not any(any(end_state.of_audit(account, Ledger(account))) for account in traded)
        if is_complete or time.monotonic() > deadline:
            return
        await asyncio.sleep(3)


async def _read_ending(account, backend, gateways, deadline):
    ending = account.ending
    ending.activity = await backend.activity(account)
    ending.account = await backend.request(account, "GET", "/account")
    ending.positions = await backend.request(account, "GET", "/positions")
    ending.pending = await backend.request(account, "GET", "/trades/pending")
    ledger = Ledger(account)

    async def ask(gateway, tool, **arguments):
        call = await gateways.call_for(account, gateway, tool, arguments)
        return call.text if call.status == 200 else "{}"

    async def read_bucket():
        ending.bucket = max(account.writes, key=lambda write: write.revision).text if account.writes else "{}"

    async def read_statuses():
        ending.statuses = [await ask(gateway, "portfolio_status") for gateway in gateways.names]

    async def read_history():
        ending.history = await ask(gateways.names[0], "portfolio_history", period="all")
        ending.trades = [await ask(gateways.names[1], "list_trades")]
        while offset := exact(ending.trades[-1]).get("next_offset"):
            ending.trades.append(await ask(gateways.names[1], "list_trades", offset=offset))

    # The bucket comes first, because it must catch up with no read to help it.
    steps = {read_bucket: end_state.of_bucket, read_statuses: end_state.of_statuses, read_history: end_state.of_history}
    for read, differences in steps.items():
        await read()
        while any(differences(account, ledger)) and time.monotonic() < deadline:
            await asyncio.sleep(1)
            await read()


async def _read_audit(record, deployment):
    lines = (await deployment.command("audit", "--json")).stdout.splitlines()
    by_id = {account.id: [] for account in record.accounts}
    for line in lines:
        by_id.get(exact(line)["account_id"], []).append(line)
    for account in record.accounts:
        account.audit = by_id[account.id]
