"""The tables of the paper database, in its present format.

Amounts are decimal text, times are microseconds since the epoch, and a stock has '' in an option's three columns.
"""

import sqlite3

VERSION = 2

ACCOUNTS = """
CREATE TABLE accounts (
    account_id TEXT PRIMARY KEY,
    token_hash TEXT NOT NULL UNIQUE,
    prices TEXT NOT NULL,
    starting_balance TEXT NOT NULL,
    balance TEXT NOT NULL,
    opening_equity TEXT NOT NULL,
    opened_at INTEGER NOT NULL,
    market INTEGER NOT NULL DEFAULT 1
);
CREATE TABLE positions (
    account_id TEXT NOT NULL REFERENCES accounts,
    symbol TEXT NOT NULL, option_type TEXT NOT NULL, strike TEXT NOT NULL, expiration TEXT NOT NULL,
    quantity TEXT NOT NULL,
    cost TEXT NOT NULL,
    PRIMARY KEY (account_id, symbol, option_type, strike, expiration)
);
CREATE INDEX expiring_options ON positions (expiration) WHERE expiration != ''
"""

BARE_SYMBOL = (
    "replace(replace(replace(replace(replace(replace(symbol, '.', ''), '/', ''), '-', ''), ' ', ''), '$', ''), '^', '')"
)
"""A position's symbol without punctuation, by which its spellings are found."""
POSITIONS_BY_SYMBOL = (
    f"CREATE INDEX positions_by_symbol ON positions (account_id, {BARE_SYMBOL}, option_type, strike, expiration)"
)

OUTBOX = """
CREATE TABLE outbox (seq INTEGER PRIMARY KEY AUTOINCREMENT, written_at INTEGER NOT NULL, event BLOB NOT NULL);
CREATE TABLE outbox_cursors (destination TEXT PRIMARY KEY, seq INTEGER NOT NULL)
"""

# A file of format 1 may have the first three already.
TOKENS = """
CREATE TABLE IF NOT EXISTS extra_tokens (
    token_hash TEXT PRIMARY KEY,
    account_id TEXT NOT NULL REFERENCES accounts
);
CREATE TABLE IF NOT EXISTS default_accounts (source TEXT PRIMARY KEY, account_id TEXT NOT NULL REFERENCES accounts);
CREATE TABLE IF NOT EXISTS handed_out_accounts (account_id TEXT PRIMARY KEY REFERENCES accounts);
CREATE TABLE IF NOT EXISTS retired_ids (id TEXT PRIMARY KEY)
"""

# Each `number` counts up in the order of writing, whatever the clock does.
TRADING = """
CREATE TABLE orders (
    number INTEGER PRIMARY KEY,
    account_id TEXT NOT NULL REFERENCES accounts,
    order_id TEXT NOT NULL,
    side TEXT NOT NULL,
    quantity TEXT NOT NULL,
    price TEXT NOT NULL,
    order_type TEXT NOT NULL DEFAULT 'market',
    limit_price TEXT,
    stop_price TEXT,
    time_in_force TEXT NOT NULL DEFAULT 'day',
    amount TEXT,
    status TEXT NOT NULL,
    expires_at INTEGER,
    rested INTEGER NOT NULL DEFAULT 0,
    triggered INTEGER NOT NULL DEFAULT 0,
    check_at INTEGER,
    reason TEXT,
    answer BLOB,
    UNIQUE (account_id, order_id)
);
CREATE INDEX open_orders ON orders (account_id, number) WHERE status IN ('planned', 'working');
CREATE INDEX plans ON orders (expires_at) WHERE status = 'planned';
CREATE INDEX working_orders ON orders (check_at) WHERE status = 'working';
CREATE TABLE legs (
    order_number INTEGER NOT NULL REFERENCES orders ON DELETE CASCADE,
    place INTEGER NOT NULL,
    trade_id TEXT NOT NULL,
    symbol TEXT NOT NULL, option_type TEXT NOT NULL, strike TEXT NOT NULL, expiration TEXT NOT NULL,
    side TEXT NOT NULL,
    quantity TEXT NOT NULL,
    opens INTEGER NOT NULL,
    price TEXT,
    PRIMARY KEY (order_number, place)
) WITHOUT ROWID;
CREATE TABLE fills (
    number INTEGER PRIMARY KEY,
    account_id TEXT NOT NULL REFERENCES accounts,
    order_id TEXT NOT NULL,
    trade_id TEXT NOT NULL,
    symbol TEXT NOT NULL, option_type TEXT NOT NULL, strike TEXT NOT NULL, expiration TEXT NOT NULL,
    side TEXT NOT NULL,
    quantity TEXT NOT NULL,
    price TEXT NOT NULL,
    realized_pl TEXT,
    executed_at INTEGER NOT NULL
);
CREATE INDEX fills_by_number ON fills (account_id, number);
CREATE INDEX fills_by_time ON fills (account_id, executed_at, number);
CREATE TABLE day_totals (
    account_id TEXT NOT NULL REFERENCES accounts,
    day_began INTEGER NOT NULL,
    symbol TEXT NOT NULL, option_type TEXT NOT NULL, strike TEXT NOT NULL, expiration TEXT NOT NULL,
    change TEXT NOT NULL,
    cash_flow TEXT NOT NULL,
    PRIMARY KEY (account_id, day_began, symbol, option_type, strike, expiration)
) WITHOUT ROWID;
CREATE TABLE cash_movements (
    number INTEGER PRIMARY KEY,
    account_id TEXT NOT NULL REFERENCES accounts,
    kind TEXT NOT NULL,
    amount TEXT NOT NULL,
    moved_at INTEGER NOT NULL
);
CREATE INDEX cash_movements_by_time ON cash_movements (account_id, moved_at)
"""

# Only accounts on real prices have rows here. A `symbol` is its key, and a ratio a fraction such as 3/2.
SPLITS = """
CREATE TABLE splits (
    number INTEGER PRIMARY KEY,
    account_id TEXT NOT NULL REFERENCES accounts,
    symbol TEXT NOT NULL,
    ex_date TEXT NOT NULL,
    ratio TEXT NOT NULL,
    origin TEXT NOT NULL,
    shares_added TEXT NOT NULL,
    seen_on TEXT, seen_price TEXT,
    applied_at INTEGER NOT NULL
);
CREATE INDEX splits_by_account ON splits (account_id);
CREATE TABLE known_prices (
    account_id TEXT NOT NULL REFERENCES accounts,
    symbol TEXT NOT NULL, option_type TEXT NOT NULL, strike TEXT NOT NULL, expiration TEXT NOT NULL,
    since INTEGER NOT NULL,
    price TEXT,
    quoted_at INTEGER NOT NULL,
    likely_ratio TEXT, likely_ex_date TEXT, price_after TEXT, noticed_at INTEGER,
    PRIMARY KEY (account_id, symbol, option_type, strike, expiration)
) WITHOUT ROWID
"""

# What it takes to tell an account's past. A file of format 2 may lack these, and gets them when it is opened.
# `after_fill` and `after_movement` are the numbers of the account's last fill and cash movement at that moment, or 0.
PAST = """
CREATE TABLE ledger (ledger_id TEXT NOT NULL);
CREATE TABLE books (
    account_id TEXT PRIMARY KEY REFERENCES accounts ON DELETE CASCADE,
    books_id TEXT NOT NULL,
    opening_cash TEXT NOT NULL,
    opening_holdings TEXT NOT NULL
) WITHOUT ROWID;
ALTER TABLE cash_movements ADD COLUMN after_fill INTEGER NOT NULL DEFAULT 0;
CREATE INDEX cash_movements_by_number ON cash_movements (account_id, number);
ALTER TABLE splits ADD COLUMN after_fill INTEGER NOT NULL DEFAULT 0;
ALTER TABLE splits ADD COLUMN after_movement INTEGER NOT NULL DEFAULT 0;
ALTER TABLE splits ADD COLUMN holdings_added TEXT NOT NULL DEFAULT '[]'
"""

# Only an account that was opened from a positions export has a row. The three values are JSON, as `repository.copies`
# describes them. A file of format 2 may lack this table too.
COPIES = """
CREATE TABLE copies (
    account_id TEXT PRIMARY KEY REFERENCES accounts,
    anchors BLOB NOT NULL,
    opening_prices BLOB NOT NULL,
    original BLOB NOT NULL
)
"""

LAST_FILL = "(SELECT coalesce(max(number), 0) FROM fills WHERE account_id = :account_id)"
LAST_MOVEMENT = "(SELECT coalesce(max(number), 0) FROM cash_movements WHERE account_id = :account_id)"


def has_past(db: sqlite3.Connection) -> bool:
    return _has_table(db, "books")


def has_copies(db: sqlite3.Connection) -> bool:
    return _has_table(db, "copies")


def _has_table(db: sqlite3.Connection, name: str) -> bool:
    return db.execute("SELECT 1 FROM sqlite_master WHERE name = ?", (name,)).fetchone() is not None


def create(db: sqlite3.Connection, *groups: str) -> None:
    """One statement at a time, because `executescript` would commit the caller's transaction."""
    for group in groups:
        for statement in group.split(";"):
            db.execute(statement)
