import asyncio

import pytest

from backends.cache import Cache
from schemas.errors import Failure


class Upstream:
    """What the cache fetches from. It records the keys of each request."""

    def __init__(self):
        self.requests = []
        self.failure = None

    async def __call__(self, keys):
        self.requests.append(keys)
        await asyncio.sleep(0)
        if self.failure:
            raise self.failure
        return {key: key.upper() for key in keys if key != "unknown"}


@pytest.fixture
def cache(clock):
    return Cache(ttl=5, size=3, timeout=1, clock=clock)


async def test_concurrent_misses_share_one_request_which_asks_only_for_what_is_missing(cache):
    upstream = Upstream()
    answers = await asyncio.gather(*(cache.many(keys, upstream) for keys in (["a"], ["a"], ["a", "b", "unknown"])))
    assert answers == [{"a": "A"}, {"a": "A"}, {"a": "A", "b": "B"}]
    assert upstream.requests == [["a"], ["b", "unknown"]]


async def test_an_answer_expires_and_the_least_used_is_dropped(cache, clock):
    upstream = Upstream()
    for key in "abcadab":
        await cache.many([key], upstream)
    clock.now += 5
    await cache.many(["a"], upstream)
    assert "".join(key for [key] in upstream.requests) == "abcdba"


async def test_a_failure_is_not_kept(cache):
    upstream = Upstream()
    upstream.failure = Failure("backend_unavailable", "down")
    with pytest.raises(Failure):
        await cache.many(["a"], upstream)
    upstream.failure = None
    assert await cache.many(["a"], upstream) == {"a": "A"}


async def test_one_caller_s_cancel_does_not_fail_another(cache):
    upstream = Upstream()
    first = asyncio.create_task(cache.many(["a"], upstream))
    second = asyncio.create_task(cache.many(["a"], upstream))
    await asyncio.sleep(0)
    first.cancel()
    assert await second == {"a": "A"}
