"""What marks a database as ours, and as one of this version."""

VERSION = 2
"""The newest format: the number of steps in `migrations`."""
APPLICATION_ID = 0x464F4C48  # "FOLH", in the header of a SQLite file
DAMAGE_ADVICE = (
    "Stop foliocast and move the file away, with its -wal and -shm. No account is lost: the history is filled in "
    "again as far as the backend knows it, and alerts must be set anew. The audit trail, halts and today's total of "
    "orders begin afresh, and each gateway stores its rules when it next starts."
)


class Unusable(Exception):
    """The database cannot serve as it is. The message ends a sentence that names the database."""


class NewerFormat(Unusable):
    """A later version of foliocast has written the database, so this one must leave it alone."""

    def __init__(self, version: int) -> None:
        super().__init__(
            f"it has format {version}, and this foliocast knows only up to {VERSION}. "
            "It was left untouched. Upgrade foliocast"
        )
