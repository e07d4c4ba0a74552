"""Alpaca's two HTTP hosts, which have one pair of keys and a rate limit each."""

from backends.http import ApiClient, HttpPool
from schemas.logins import AlpacaLogin
from schemas.times import Clock

MAX_PAGES = 50


class Hosts:
    def __init__(self, pool: HttpPool, login: AlpacaLogin, clock: Clock, *, limit: int | None = None) -> None:
        """With `limit`, each host is sent no more requests than that in a minute."""
        self.headers = {"APCA-API-KEY-ID": login.key, "APCA-API-SECRET-KEY": login.secret, "Accept": "application/json"}
        advice = "Check ALPACA_API_KEY, ALPACA_SECRET_KEY and ALPACA_PAPER_TRADE: paper and live keys differ."
        self.trading, self.data = (
            ApiClient(
                pool, url, name=name, advice=advice + more, secrets=[login.key, login.secret], clock=clock, limit=limit
            )
            for url, name, more in [
                (login.api_url, "Alpaca", ""),
                (login.data_url, "Alpaca's data host", " Your data plan may also lack this feed."),
            ]
        )
