"""The real gate and its SQL on several gateways, on a virtual clock, with simulated brokers and a simulated platform.

`python -m tests.simulation.orders FIRST LAST` runs a range of seeds. `checker` judges each run against G8 and G10.
Only stocks are traded, and transactions never overlap, so options and PostgreSQL's locks are left to other tests.
"""
