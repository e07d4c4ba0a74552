"""Lines on standard input that are not what the protocol allows."""

import asyncio
import json
from subprocess import PIPE

import pytest

from tests.harness.processes import FOLIOCAST
from tests.harness.waiting import until

PARSE_ERROR = -32700
INVALID_REQUEST = -32600
HELLO = {"protocolVersion": "2025-11-25", "capabilities": {}, "clientInfo": {"name": "test", "version": "0"}}


def message(**fields):
    return json.dumps({"jsonrpc": "2.0", **fields}).encode()


# Each line, with the code of its error and the error's `id` field, if it can have one.
REFUSED = [
    (b"hello", PARSE_ERROR, {}),
    (b'{"jsonrpc": "2.0", "id": 5, "meth', PARSE_ERROR, {}),
    (b"[" * 100_000, PARSE_ERROR, {}),
    (b"\xff\xfe", PARSE_ERROR, {}),
    (message(id=6, method="ping", params={"x": "?"}).replace(b"?", b"\xe9"), PARSE_ERROR, {"id": 6}),
    (b"42", INVALID_REQUEST, {}),
    (b"{}", INVALID_REQUEST, {}),
    (b"[" + message(id=7, method="ping") + b"]", INVALID_REQUEST, {}),
    (message(id=None, method="ping"), INVALID_REQUEST, {}),
    (message(id=True, method="ping"), INVALID_REQUEST, {}),
    (message(id="eight", method=8), INVALID_REQUEST, {"id": "eight"}),
    (message(id=9), INVALID_REQUEST, {"id": 9}),
    (message(id=10, method="ping", params={"x": "x" * 20 * 2**20}), INVALID_REQUEST, {}),
]
UNANSWERED = [
    b"",
    b" \r",
    message(method="notifications/initialized"),
    message(id=None, method="notifications/initialized"),
    message(id=11, result={}),
    message(error={"code": PARSE_ERROR, "message": "An error is never answered with an error."}),
]


@pytest.mark.parametrize("output", ["pipe", "file"])
async def test_each_bad_line_gets_one_error_that_fits_the_schema_and_the_next_request_is_served(rig, tmp_path, output):
    lines = [message(id=1, method="initialize", params=HELLO), *UNANSWERED, *(line for line, _, _ in REFUSED)]
    lines.append(message(id="last", method="ping"))
    path = tmp_path / "output"
    with path.open("wb") as file:
        stdout = PIPE if output == "pipe" else file
        gateway = await asyncio.create_subprocess_exec(
            FOLIOCAST, "gateway", env=rig.environ(), stdin=PIPE, stdout=stdout
        )
    gateway.stdin.write(b"\n".join(lines) + b"\n")
    if output == "pipe":
        path.write_bytes(await gateway.stdout.readuntil(b'"last"') + await gateway.stdout.readline())
    await until(lambda: b'"last"' in path.read_bytes(), 60)
    gateway.stdin.close()
    assert await gateway.wait() == 0
    replies = [json.loads(line) for line in path.read_bytes().splitlines()]
    errors = [{**reply, "error": reply["error"]["code"]} for reply in replies if "error" in reply]
    assert errors == [{"jsonrpc": "2.0", **id_field, "error": code} for _, code, id_field in REFUSED]
    assert [reply["id"] for reply in replies if "result" in reply] == [1, "last"]
