"""G9: a token reaches only its own account, and no secret gets out."""

import re

from tests.soak.checks.findings import clock

REVOKED_WITHIN = 60


def check_own_account(findings, account, pictures):
    for picture in pictures:
        shown = picture.snapshot["account"]["account_id"]
        findings.require("G9", "snapshots' accounts", picture.where, shown == account.id, f"it is of {shown}")


def check_probes(findings, record):
    for probe in record.probes:
        call = probe.call
        if call.status is None or call.began <= probe.revoked_at + REVOKED_WITHIN:
            continue
        kind = "revoked tokens" if probe.revoked_at else "wrong tokens"
        is_refused = call.status != 200 or call.error is not None
        where = f"{call.tool} on {call.gateway} at {clock(call.began)}"
        findings.require("G9", kind, where, is_refused, f"one of the {kind} was served")


def check_secrets(findings, record):
    secret = re.compile("|".join(map(re.escape, record.secrets)))
    texts = {f"the log of {part}": log for part, log in record.logs.items()}
    texts["the answers to wrong tokens"] = "".join(probe.call.text for probe in record.probes)
    for account in record.accounts:
        texts[f"the answers for {account.id}"] = "".join(call.text for call in account.calls)
        texts[f"the audit trail of {account.id}"] = "".join(account.audit)
        texts[f"the commands' output for {account.id}"] = "".join(command.output for command in account.commands)
    for where, text in texts.items():
        if text:
            findings.require("G9", "searches for secrets", where, not secret.search(text), "it holds a secret")
    for each in record.nats_connections:
        findings.require("G9", "searches for secrets", each.part, not each.has_leaked, "it sent a secret to NATS")
