import json
import logging

from foliocast.process.logs import Lines, Repeats


def record(at, account="a", level=logging.WARNING, message="Rebuild failed: %s"):
    fields = {"name": "worker.rebuild", "levelno": level, "levelname": logging.getLevelName(level), "created": at}
    return logging.makeLogRecord({**fields, "msg": message, "args": ("down",), "fields": {"account": account}})


def test_a_lasting_failure_is_shown_once_a_minute_for_each_account_with_a_count():
    repeats = Repeats()
    shown = [each for second in range(1000, 1121) for name in "ab" if repeats.filter(each := record(second, name))]
    assert [(each.created, each.fields.get("repeats")) for each in shown[::2]] == [(1000, None), (1060, 59), (1120, 59)]
    assert len(shown) == 6
    assert all(repeats.filter(record(1000, level=logging.INFO)) for _ in "12")


def test_a_line_is_one_line_as_text_and_as_json():
    forged = record(0, "a\n2026 info forged")
    assert Lines(as_json=False).format(forged) == (
        r"1970-01-01T00:00:00.000+00:00 warning worker: Rebuild failed: down account=a\n2026 info forged"
    )
    assert json.loads(Lines(as_json=True).format(forged)) == {
        "time": "1970-01-01T00:00:00.000+00:00",
        "level": "warning",
        "part": "worker",
        "message": "Rebuild failed: down",
        "account": "a\n2026 info forged",
    }
