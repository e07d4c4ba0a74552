"""`foliocast replay`: plays a recording on a throwaway stack, and prints its snapshots."""

import tempfile
from collections.abc import AsyncIterator
from pathlib import Path

from rich.console import Console

from foliocast.playback.stack import PlayedStack, running
from foliocast.settings import Settings
from foliocast.terminal import json_lines, tables
from schemas import wire
from schemas.snapshot import Snapshot


async def replay(settings: Settings, path: Path, *, as_json: bool, each: bool) -> None:
    # Snapshots wait in a file until the last line has been applied, so that a broken recording prints none.
    with tempfile.TemporaryFile() as results:
        async with running(settings, "replay", announces=False) as stack:
            snapshots = _after_each_line(stack, path) if each else _at_the_end(stack, path)
            async for snapshot in snapshots:
                results.write(wire.encode(snapshot) + b"\n")
        results.seek(0)
        for result in results:
            _print(result, as_json=as_json)


async def _after_each_line(stack: PlayedStack, path: Path) -> AsyncIterator[Snapshot]:
    async for line in stack.play(path):
        with stack.player.showing(line.event.subject):
            await stack.serve(line.event.subject)
            await stack.store.publish(line.event)
            yield await stack.snapshot(line.event.subject, max_age=0)
    for account_id in stack.player.finish():
        yield await stack.snapshot(account_id, max_age=0)


async def _at_the_end(stack: PlayedStack, path: Path) -> AsyncIterator[Snapshot]:
    """The worker hears of each account once."""
    with stack.player.batching():
        last_events = {line.event.subject: line.event async for line in stack.play(path)}
    stack.player.finish()
    for account_id, event in last_events.items():
        with stack.player.showing(account_id):
            await stack.store.publish(event)
            yield await stack.snapshot(account_id)


def _print(encoded_snapshot: bytes, *, as_json: bool) -> None:
    if as_json:
        json_lines.print_line(encoded_snapshot.rstrip())
        return
    snapshot = wire.decode(encoded_snapshot, Snapshot)
    as_of = snapshot.account.as_of
    tables.print_snapshot(snapshot, f"at {as_of}", as_of.timestamp())
    Console().line()
