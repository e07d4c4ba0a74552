"""`foliocast sandbox`: a throwaway stack whose prices and clock are set by the events on standard input."""

import asyncio
import contextlib
import time
from pathlib import Path

from database.access import Database
from foliocast.playback.sandbox import Sandbox
from foliocast.playback.stack import NAMESPACE, PlayedStack, running
from foliocast.process import parent
from foliocast.recordings.lines import MAX_LINE_LENGTH
from foliocast.settings import Settings
from foliocast.settings.accounts import PLATFORM
from foliocast.terminal import json_lines
from portfolio.deadline import Deadline
from runtime.tasks import first_of
from schemas import wire
from schemas.errors import Failure

HISTORY_SECONDS = 60


async def sandbox(settings: Settings, path: Path | None, parent_id: int) -> None:
    await first_of(_serve(settings, path), parent.ended(parent_id))


async def _serve(settings: Settings, path: Path | None) -> None:
    async with running(settings, "sandbox", announces=True) as stack:
        box = Sandbox(stack)
        if path is None:
            await box.open_first_account(int(time.time()))
        else:
            await box.play(path)
            await _until_history_is_filled(stack)
        tokens = box.tokens
        json_lines.print_line(wire.encode({"env": _environment(stack, next(iter(tokens.values()))), "tokens": tokens}))
        await first_of(_answer_lines(box), box.keep_publishing())


async def _until_history_is_filled(stack: PlayedStack) -> None:
    """A file is played with no snapshots, so its past reaches the history only afterwards, from the backend."""
    from portfolio.history.consulting import consult  # only now, since it loads SQLAlchemy

    database = Database(stack.database_url)
    deadline = Deadline.after(HISTORY_SECONDS)
    try:
        with contextlib.suppress(Failure):  # the tools then say what is missing
            for account_id in stack.player.accounts:
                await consult(database, await stack.snapshot(account_id), lambda timeline: None, deadline, waits=True)
    finally:
        await database.close()


async def _answer_lines(box: Sandbox) -> None:
    async for text in parent.input_lines(MAX_LINE_LENGTH):
        if text.strip() or len(text) > MAX_LINE_LENGTH:
            answer = wire.encode(await box.answer(text))
            # The reader may be slow to take it, and agents must be served meanwhile.
            await asyncio.to_thread(json_lines.print_line, answer)


def _environment(stack: PlayedStack, token: str) -> dict[str, str]:
    """The settings with which a gateway or a service attaches."""
    return {
        "NATS_URL": stack.nats_url,
        "TRADING_API_URL": stack.backend_url,
        "TRADING_TOKEN": token,
        "FOLIOCAST_DATABASE_URL": stack.database_url,
        # These override a developer's own, which could send a test's orders to a real account, or its alerts to a
        # real phone. Empty is unset.
        "FOLIOCAST_BACKEND": PLATFORM,
        "FOLIOCAST_NAMESPACE": NAMESPACE,
        **dict.fromkeys(("FOLIOCAST_CONFIG", "FOLIOCAST_NATS_DOMAIN", "FOLIOCAST_NOTIFY"), ""),
        **dict.fromkeys(("NATS_CREDS", "NATS_CA", "NATS_CERT", "NATS_KEY"), ""),
        # A cache would hide a price that has just been set.
        "CACHE_TTL_QUOTE": "0",
        "CACHE_TTL_CHAIN": "0",
        "CACHE_TTL_PULSE": "0",
    }
