import asyncio
import functools

from database import accounts
from schemas.account_ref import AccountRef


def lock(database, account):
    return database.write(functools.partial(accounts.lock, account=account))


async def test_an_account_has_no_number_until_it_is_locked(database):
    account = AccountRef("paper", "paper-001")
    assert await database.read(lambda connection: accounts.find(connection, account)) is None
    number = await lock(database, account)
    assert await database.read(lambda connection: accounts.find(connection, account)) == number


async def test_writers_that_race_give_an_account_one_number(database):
    numbers = await asyncio.gather(*(lock(database, AccountRef("paper", "paper-001")) for _ in range(20)))
    assert len(set(numbers)) == 1


async def test_odd_ids_and_other_backends_are_other_accounts(database):
    ids = ["a", "A", "a ", "a\x00", "a\x00b", "a'; --", "ä", "%61"]
    numbers = [await lock(database, AccountRef(backend, id_)) for backend in ("x", "y") for id_ in ids]
    assert len(set(numbers)) == 2 * len(ids)
