"""G9: a token reaches only its own account, and no secret gets out."""

import re

from tests.soak.checks.findings import clock

REVOKED_WITHIN = 60


def check_own_account(findings, account, pictures):
    for picture in pictures:
        shown = picture.snapshot["account"]["account_id"]
        findings.require("G9", "snapshots' accounts", picture.where, shown == account.id, f"it is of {shown}")


def is_from_the_bucket(call):
    """A direct read proves nothing of a gateway's own check, because the backend then sees the token."""
    return call.answer.get("freshness", {}).get("source") == "snapshot"


def is_refused(call):
    return call.status == 401 or call.error == "unauthorized"


def check_probes(findings, record):
    """A call that failed for another reason, such as an outage, counts neither way."""
    for probe in record.probes:
        call = probe.call
        if call.began <= probe.revoked_at + REVOKED_WITHIN:
            continue
        if probe.account_id:
            kind, counts = "calls about others' orders", call.error == "rejected"
        elif probe.revoked_at:
            kind, counts = "revoked tokens", is_refused(call) and _was_known(record, probe)
        else:
            kind, counts = "wrong tokens", is_refused(call)
        is_served = call.status == 200 and call.error is None
        if is_served or counts:
            where = f"{call.tool} on {call.gateway} at {clock(call.began)}"
            findings.require("G9", kind, where, not is_served, f"one of the {kind} was served")
    if not findings.observations["G9"]["revoked tokens"]:
        findings.violations["G9"].append("G9, revoked tokens: no gateway was seen to refuse one that it had served")


def _was_known(record, probe):
    """Whether the same process had served that token from the bucket before its revocation."""
    gateway = probe.call.gateway
    starts = [life.began for life in record.lives if life.part == gateway and life.began < probe.call.ended]
    calls = [each.call for each in record.probes if (each.revoked_at, each.call.gateway) == (probe.revoked_at, gateway)]
    return any(max(starts, default=0) < call.ended < probe.revoked_at and is_from_the_bucket(call) for call in calls)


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
