import io
import json
import logging
from datetime import datetime

from foliocast.process.logs import LogFormatter, RepeatLimitingHandler


def record(at, account="a", level=logging.WARNING, message="Rebuild failed: %s"):
    fields = {"name": "worker.rebuild", "levelno": level, "levelname": logging.getLevelName(level), "created": at}
    return logging.makeLogRecord({**fields, "msg": message, "args": ("down",), "fields": {"account": account}})


def written(records):
    stream = io.StringIO()
    target = logging.StreamHandler(stream)
    target.setFormatter(LogFormatter(as_json=True))
    handler = RepeatLimitingHandler(target)
    for each in records:
        handler.handle(each)
    return [json.loads(line) for line in stream.getvalue().splitlines()]


def test_a_lasting_failure_is_shown_once_a_minute_for_each_account_with_a_count():
    warnings = [record(second, account) for second in range(1000, 1121) for account in "ab"]
    shown = written(warnings)
    of_a = [line for line in shown if line["account"] == "a"]
    assert [datetime.fromisoformat(line["time"]).timestamp() for line in of_a] == [1000, 1060, 1120]
    assert [line.get("repeats") for line in of_a] == [None, 59, 59]
    assert len(shown) == 6

    infos = [record(1000, level=logging.INFO), record(1000, level=logging.INFO)]
    assert len(written(warnings + infos)) == 6 + 2


def test_a_line_is_one_line_as_text_and_as_json():
    forged = record(0, "a\n2026 info forged")
    assert LogFormatter(as_json=False).format(forged) == (
        r"1970-01-01T00:00:00.000+00:00 warning worker: Rebuild failed: down account=a\n2026 info forged"
    )
    assert json.loads(LogFormatter(as_json=True).format(forged)) == {
        "time": "1970-01-01T00:00:00.000+00:00",
        "level": "warning",
        "part": "worker",
        "message": "Rebuild failed: down",
        "account": "a\n2026 info forged",
    }
