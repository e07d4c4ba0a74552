"""Every table, by the format that adds it. Their names begin with `foliocast_`, so they can share a database."""

from database.accounts import ACCOUNTS
from database.alerts import ALERTS
from database.history import tables as history
from database.orders import tables as orders
from database.outbox import OUTBOX

OF_FORMAT_1 = [ACCOUNTS, ALERTS, OUTBOX, *history.ALL]
OF_FORMAT_2 = orders.ALL
