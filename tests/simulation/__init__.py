"""The real scheduler, rebuilds, budget and reads, on a virtual clock with in-memory NATS and backend.

`python -m tests.simulation FIRST LAST` runs a range of seeds. `checker` judges each run from the contract alone.
"""
