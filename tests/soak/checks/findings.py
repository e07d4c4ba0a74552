"""What the checks have looked at, and what they found wrong."""

from collections import Counter
from datetime import UTC, datetime

TOPICS = (*(f"G{number}" for number in range(1, 12)), "End", "Memory", "Logs", "Work")


def clock(at):
    """As the processes' logs show it."""
    return datetime.fromtimestamp(at, UTC).time().isoformat("milliseconds")


class Findings:
    def __init__(self):
        self.observations = {topic: Counter() for topic in TOPICS}
        self.violations = {topic: [] for topic in TOPICS}
        self.work = Counter()
        self.figures = []
        """Lines for the report."""

    def judge(self, topic, kind, where, problems):
        """Count one observation of that kind. It is a violation if `problems`, which are texts, has any."""
        self.observations[topic][kind] += 1
        problems = list(problems)
        if problems:
            self.violations[topic].append(f"{topic}, {where}: {'; '.join(problems)}")

    def require(self, topic, kind, where, condition, otherwise):
        self.judge(topic, kind, where, [] if condition else [otherwise])

    def failures(self):
        failures = [violation for violations in self.violations.values() for violation in violations]
        return failures + [f"{topic} was checked on nothing." for topic in TOPICS if not self.observations[topic]]


def place(account, call):
    return f"{account.id}, {call.tool} on {call.gateway} at {clock(call.began)}"
