"""What a run prints."""

from collections import Counter

from tests.soak.checks.findings import clock

MOST_SHOWN = 12


def report(record, findings):
    actions = Counter(fault.action for fault in record.faults)
    kinds = len({fault.kind for fault in record.faults})
    minutes = (record.ended - record.began) / 60
    lines = [f"{len(record.faults)} faults of {kinds} kinds in {minutes:.1f} minutes: {_counted(actions)}"]
    lines += [f"Work done: {_counted(findings.work)}", "", f"{'':<7}{'Checked':>8}{'Wrong':>7}"]
    for topic, observations in findings.observations.items():
        wrong = len(findings.violations[topic])
        lines.append(f"{topic:<7}{observations.total():>8,}{wrong:>7,}  {_counted(observations)}")
    lines += ["", *findings.figures]
    failures = findings.failures()
    if failures:
        lines += ["", *failures[:MOST_SHOWN]]
    if len(failures) > MOST_SHOWN:
        lines.append(f"And {len(failures) - MOST_SHOWN:,} more.")
    return "\n".join(lines)


def fault_lines(record):
    return [f"{clock(fault.began)} to {clock(fault.ended)}  {fault}" for fault in record.faults]


def _counted(counter):
    return ", ".join(f"{count:,} {name}" for name, count in counter.items())
