"""`foliocast audit`."""

import os
import sys
import time

from msgspec.structs import replace

from foliocast.commands.account_names import AccountNames, account_names
from foliocast.commands.oversight_access import OversightSettings, opened
from foliocast.terminal import json_lines, oversight_view
from schemas import wire
from schemas.rules.history.times import When, as_start
from schemas.times import UtcTime


async def show_audit(settings: OversightSettings, since: When | None, *, as_json: bool) -> None:
    start = None if since is None else as_start(since, UtcTime.at(time.time()))
    names = AccountNames({}) if as_json else await account_names(settings)
    is_empty = True
    async with opened(settings) as oversight:
        try:
            async for line in oversight.audit_lines(start):
                is_empty = False
                if as_json:
                    json_lines.print_line(wire.encode(line))
                else:
                    account = None if line.account_id is None else names.of_id(line.account_id)
                    print(oversight_view.audit_text(replace(line, account_id=account)))
            sys.stdout.flush()
        except BrokenPipeError:
            # The reader has had enough, as `head` does. Python's own flush at exit must not fail again.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
    if is_empty and not as_json:
        print(f"The audit trail has nothing{'' if since is None else ' since then'}.", file=sys.stderr)
