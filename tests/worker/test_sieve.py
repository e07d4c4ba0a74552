import asyncio
from types import SimpleNamespace

from worker.sieve import Sieve


async def test_of_a_burst_each_account_s_newest_is_passed_on_and_only_older_ones_are_acknowledged():
    consumed, acknowledged = asyncio.Queue(), []

    def delivered(account, time):
        async def ack():
            acknowledged.append((account, time))

        return SimpleNamespace(subject=account, time=time, reply=f"$JS.ACK.stream.consumer.1.1.1.{time}.0", ack=ack)

    sieve = Sieve(consumed.put)
    for account, time in ("a", 1), ("a", 3), ("b", 4), ("a", 2), ("a", 3):
        await sieve.put(delivered(account, time))
    assert [(message.subject, message.time) for message in (await consumed.get(), await consumed.get())] == [
        ("a", 3),
        ("b", 4),
    ]
    assert (acknowledged, consumed.empty()) == ([("a", 1), ("a", 2)], True)
