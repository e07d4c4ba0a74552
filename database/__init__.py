"""All knowledge of the SQL database that keeps history, alerts and orders: SQLite on one machine, or PostgreSQL.

Every way in which it can fail leaves this package as `DatabaseUnavailable`. SQLAlchemy takes a fifth of a second to
import, so `access` does not import it until the first use.
"""
