"""Alpaca's two HTTP hosts, which have one pair of keys and a rate limit each."""

from backends.alpaca.broker import AlpacaLogin
from backends.api_client import ApiClient
from backends.http import HttpPool
from schemas.times import Clock

MAX_PAGES = 50
"""A list with more pages than this is taken to be endless."""

_ADVICE = "Check ALPACA_API_KEY, ALPACA_SECRET_KEY and ALPACA_PAPER_TRADE: paper and live keys differ."
_DATA_ADVICE = f"{_ADVICE} Your data plan may also lack this feed."


class AlpacaClient:
    """A client for the trading host, one for the market data host, and the headers that both need."""

    def __init__(self, pool: HttpPool, login: AlpacaLogin, clock: Clock, *, limit: int | None = None) -> None:
        """With `limit`, each host is sent no more requests than that in a minute."""
        self.headers = {"APCA-API-KEY-ID": login.key, "APCA-API-SECRET-KEY": login.secret, "Accept": "application/json"}
        secrets = [login.key, login.secret]
        self.trading = ApiClient(
            pool, login.api_url, name="Alpaca", advice=_ADVICE, secrets=secrets, clock=clock, limit=limit
        )
        self.data = ApiClient(
            pool,
            login.data_url,
            name="Alpaca's data host",
            advice=_DATA_ADVICE,
            secrets=secrets,
            clock=clock,
            limit=limit,
        )
