"""Judges a run's record by docs/guarantees.md. It imports nothing of the product."""

from tests.soak.checks import (
    access,
    budget,
    catching_up,
    end_state,
    history,
    pictures,
    processes,
    reads,
    resends,
    rules,
    snapshots,
    trades,
    work,
)
from tests.soak.checks.findings import Findings
from tests.soak.checks.ledger import Ledger
from tests.soak.checks.orders import orders_of


def check(record):
    findings = Findings()
    delays = []
    shares = []
    for account in record.accounts:
        ledger = Ledger(account)
        orders = orders_of(account, ledger)
        written = pictures.of_bucket(account, ledger)
        read = pictures.of_reads(account, ledger)
        reads.check_own_writes(findings, record, account, ledger, orders, read)
        reads.check_age(findings, record, account, ledger, written + read)
        snapshots.check_never_backwards(findings, written)
        snapshots.check_whole(findings, account, orders, written + read)
        snapshots.check_not_torn(findings, ledger, written + read)
        delays.append(catching_up.check_changes_arrive(findings, record, account, ledger, written))
        catching_up.check_fills_are_announced(findings, account, ledger)
        catching_up.check_reads_go_on(findings, record, account)
        shares.append(budget.check_budget(findings, record, account))
        access.check_own_account(findings, account, written + read)
        history.check_history(findings, account, ledger)
        end_state.check_end_state(findings, account, ledger)
        if account.books is not None:
            trades.check_trades(findings, account, ledger, orders)
            resends.check_resends(findings, record, account, orders)
            rules.check_rules(findings, account, ledger, orders)
            work.count_work(findings, account, orders)
    with_readers, with_none = map(max, zip(*shares, strict=True))
    findings.figures += [
        f"The slowest change reached the bucket in {max(delays):.1f} s, not counting outages and spent budgets.",
        f"The workers used at most {with_readers:.0%} of a rate limit, and {with_none:.0%} with no reader.",
    ]
    access.check_probes(findings, record)
    access.check_secrets(findings, record)
    processes.check_memory(findings, record)
    processes.check_logs(findings, record)
    work.check_work(findings, record)
    return findings
