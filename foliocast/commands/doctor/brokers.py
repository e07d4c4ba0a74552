"""What `foliocast doctor` says of brokers' logins, and of the broker that gives prices."""

import asyncio
import time

from backends.broker import Finding, Login
from backends.http import HttpPool
from backends.registry import BROKERS
from foliocast.bootstrap import wiring
from foliocast.commands.doctor.report import Report
from foliocast.settings import Settings
from schemas.errors import Failure


async def check_brokers(settings: Settings, report: Report) -> None:
    logins = [account.login for account in settings.accounts if account.login]
    uses_prices = settings.embedded_paper or any(account.holdings for account in settings.accounts)
    price_login = settings.price_login() if uses_prices else None
    if price_login and price_login not in logins:
        logins.append(price_login)
    for broker in BROKERS.values():
        own_logins = [login for login in logins if isinstance(login, broker.login_type)]
        if own_logins and broker.check_logins:
            report.extend(broker.check_logins(own_logins, time.time))
    if price_login:
        report.add(*await _check_prices(price_login, settings.service.timeout))


async def _check_prices(login: Login, timeout: float) -> Finding:
    pool = HttpPool()
    feed = wiring.price_feed(login, pool, time.time)
    try:
        async with asyncio.timeout(timeout):
            await feed.quotes(["SPY"])
    except TimeoutError:
        return Finding("FAIL", "prices", f"{feed.name} gave no quote within {timeout:g} s. Try again.")
    except Failure as failure:
        return Finding("FAIL", "prices", str(failure))
    finally:
        await pool.close()
    return Finding("ok", "prices", f"From {feed.name}.")
