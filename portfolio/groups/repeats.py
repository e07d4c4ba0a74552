"""Noticing that a group has one account under two names, which the settings cannot always tell."""

from collections.abc import Mapping

from backends.origin import Origin, account_ref, covered_accounts
from schemas.errors import Failure
from schemas.snapshot import Notice, Snapshot


def repeats_among(snapshots: Mapping[str, Snapshot]) -> dict[str, Failure | Notice]:
    """By the name of each member that repeats an earlier one: a failure if that is sure, and otherwise a warning."""
    repeats: dict[str, Failure | Notice] = {}
    # Each holds the name of the first member that had the key.
    first_by_identity: dict[object, str] = {}
    first_by_file_account: dict[object, str] = {}
    for name, snapshot in snapshots.items():
        covered = covered_accounts(snapshot)
        address = Origin.parse(snapshot.freshness.origin or "").address
        identities = [
            account_ref(snapshot) or snapshot.account.account_id,
            *((address, account) for account in covered),
        ]
        same_as = {first_by_identity.setdefault(each, name) for each in identities} - {name}
        # Two files may only seem to be of one account, because brokers mask their numbers.
        looks_like = {first_by_file_account.setdefault(each, name) for each in covered} - {name}
        if same_as:
            message = f"It is the same account as {min(same_as)}. Correct or remove one of them in FOLIOCAST_CONFIG."
            repeats[name] = Failure("invalid_request", message)
        elif looks_like:
            message = (
                f"Its file names the same account as that of {min(looks_like)}, so the sums may count it twice. "
                "Check that each export was saved over the right file."
            )
            repeats[name] = Notice("counted_twice", message)
    return repeats
