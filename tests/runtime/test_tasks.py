import asyncio

import pytest

from runtime.tasks import together


async def test_the_first_failure_is_raised_as_itself_once_the_others_have_cleaned_up():
    cleaned_up = []

    async def endless():
        try:
            await asyncio.Event().wait()
        finally:
            await asyncio.sleep(0)
            cleaned_up.append(True)

    async def failing():
        raise KeyError("first")

    with pytest.raises(KeyError, match="first"):
        await together(endless(), failing())
    assert cleaned_up
