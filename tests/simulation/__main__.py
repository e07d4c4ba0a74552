import sys

from tests.simulation.scenario import simulate

first, last = int(sys.argv[1]), int(sys.argv[-1])
failed = 0
for seed in range(first, last + 1):
    try:
        simulate(seed)
    except AssertionError as violation:
        failed += 1
        print(violation, flush=True)
print(f"{last + 1 - first - failed} passed, {failed} failed")
sys.exit(bool(failed))
