"""The workers and the gateways themselves: their memory stays flat, and they log no unexpected error."""

from statistics import median

MB = 2**20
LONG_LIFE = 600
"""Seconds. For several minutes a new process's caches and its allocator's free lists fill, which looks like a leak."""
ALLOWED_GROWTH = 8 * MB


def check_memory(findings, record):
    """Over each one's longest life, from its second quarter to its last. A short run only shows the figures."""
    is_judged = record.ended - record.began >= 2 * LONG_LIFE
    for part in sorted({life.part for life in record.lives}):
        lives = [life for life in record.lives if life.part == part]
        samples = max(([each for each in life.memory if each[0] <= record.ended] for life in lives), key=_length)
        length = _length(samples)
        sizes = [median(size for _, size in quarter) for quarter in _quarters(samples)]
        growth = sizes[3] - sizes[1]
        by_quarter = ", ".join(f"{size / MB:.1f}" for size in sizes)
        findings.figures.append(
            f"Memory of {part} in the quarters of {length / 60:.1f} minutes: {by_quarter} MB. "
            f"From the second to the last: {growth / MB:+.1f} MB."
        )
        if is_judged:
            findings.judge("Memory", "long lives", part, _not_flat(length, growth))
        else:
            findings.judge("Memory", "lives that are too short to judge", part, [])


def _not_flat(length, growth):
    if length < LONG_LIFE:
        yield f"its longest life was only {length:.0f} s"
    if growth > ALLOWED_GROWTH:
        yield f"it grew by {growth / MB:.1f} MB, and {ALLOWED_GROWTH // MB} are allowed"


def _quarters(samples):
    return [samples[len(samples) * n // 4 : len(samples) * (n + 1) // 4] for n in range(4)]


def _length(samples):
    return samples[-1][0] - samples[0][0] if samples else 0


def check_logs(findings, record):
    for part, log in record.logs.items():
        count = log.count("Traceback (most recent call last)")
        findings.require("Logs", "searches for tracebacks", part, not count, f"its log has {count} tracebacks")
