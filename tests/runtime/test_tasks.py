import asyncio
import contextlib
import gc

import pytest

from runtime.tasks import first_of, together, unwrapping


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


async def test_a_cancel_lets_a_slow_clean_up_finish_beside_a_quick_one():
    begun = []
    cleaned_up = []

    async def endless(steps):
        try:
            begun.append(steps)
            await asyncio.Event().wait()
        finally:
            for _ in range(steps):
                await asyncio.sleep(0)
            cleaned_up.append(steps)

    both = asyncio.create_task(together(endless(0), endless(20)))
    while len(begun) < 2:
        await asyncio.sleep(0)
    both.cancel()
    await asyncio.wait([both])
    assert cleaned_up == [0, 20]


@pytest.mark.parametrize("steps", range(8))
async def test_a_cancel_that_crosses_a_failure_logs_nothing(caplog, steps):
    async def failing():
        raise KeyError

    task = asyncio.create_task(together(failing(), failing()))
    for _ in range(steps + 1):
        await asyncio.sleep(0)
    task.cancel()
    await asyncio.gather(task, return_exceptions=True)
    del task
    await asyncio.sleep(0)  # the loop holds its last callback until then
    gc.collect()
    assert not caplog.messages


@pytest.mark.parametrize("run", [together, first_of])
async def test_a_task_that_swallows_its_cancel_gets_another(monkeypatch, run):
    monkeypatch.setattr("runtime.tasks.CANCEL_AGAIN_AFTER", 0.01)

    async def stubborn():
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.Event().wait()
        await asyncio.Event().wait()

    async def failing():
        raise KeyError

    with pytest.raises(KeyError):
        await asyncio.wait_for(run(stubborn(), failing()), 20)


def test_errors_of_one_kind_are_unwrapped_and_any_other_keeps_the_whole_group():
    nested = ExceptionGroup("outer", [ExceptionGroup("inner", [KeyError("first")]), KeyError("second")])
    with pytest.raises(KeyError, match="first"), unwrapping(KeyError):
        raise nested
    mixed = ExceptionGroup("mixed", [KeyError("expected"), OSError("a bug")])
    with pytest.raises(ExceptionGroup) as raised, unwrapping(KeyError):
        raise mixed
    assert raised.value is mixed
