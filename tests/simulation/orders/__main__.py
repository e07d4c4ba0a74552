import sys
from collections import Counter

from tests.simulation.orders import checker
from tests.simulation.orders.scenario import simulate

first = int(sys.argv[1])
last = int(sys.argv[-1])
failed = 0
counts = Counter()
for seed in range(first, last + 1):
    try:
        counts += checker.counts(simulate(seed))
    except AssertionError as violation:
        failed += 1
        print(violation, flush=True)
for name, count in sorted(counts.items()):
    print(f"{count:9,} {name}")
print(f"{last + 1 - first - failed} passed, {failed} failed")
sys.exit(bool(failed))
