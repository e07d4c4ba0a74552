"""The workers and the gateways themselves: their memory stays flat, and they log no unexpected error."""

from statistics import median

MB = 2**20
LONG_LIFE = 600
"""Seconds. In a run of under twice that, a life of half the run will do."""
SHORTEST_JUDGED = 240
"""In a shorter life, imports and caches that fill cannot be told from a leak. Its figures are only shown."""
ALLOWED_GROWTH = 8 * MB


def check_memory(findings, record):
    """Over each one's longest life, from its second quarter to its last. The first is for imports and caches."""
    needed = min(LONG_LIFE, (record.ended - record.began) / 2)
    for part in sorted({life.part for life in record.lives}):
        lives = [
            [each for each in life.memory if each[0] <= record.ended] for life in record.lives if life.part == part
        ]
        samples = max(lives, key=_length)
        length = _length(samples)
        if length < needed and needed >= SHORTEST_JUDGED:
            findings.judge("Memory", "long lives", part, [f"its longest life was only {length:.0f} s"])
            continue
        quarters = [[], [], [], []]
        for at, size in samples:
            quarters[min(3, int(4 * (at - samples[0][0]) / length))].append(size)
        sizes = [median(quarter) for quarter in quarters]
        growth = sizes[3] - sizes[1]
        by_quarter = ", ".join(f"{size / MB:.1f}" for size in sizes)
        findings.figures.append(
            f"Memory of {part} in the quarters of {length / 60:.1f} minutes: {by_quarter} MB. "
            f"From the second to the last: {growth / MB:+.1f} MB."
        )
        if needed < SHORTEST_JUDGED:
            findings.judge("Memory", "lives too short to judge", part, [])
        else:
            problem = f"it grew by {growth / MB:.1f} MB, and {ALLOWED_GROWTH // MB} are allowed"
            findings.require("Memory", "long lives", part, growth <= ALLOWED_GROWTH, problem)


def _length(samples):
    return samples[-1][0] - samples[0][0] if samples else 0


def check_logs(findings, record):
    for part, log in record.logs.items():
        count = log.count("Traceback (most recent call last)")
        findings.require("Logs", "searches for tracebacks", part, not count, f"its log has {count} tracebacks")
