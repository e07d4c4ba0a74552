"""The embedded stack: a nats-server, the paper backend and a worker, for whatever the settings do not name.

`supervisor` runs them, `attachment` is a client's hold on them, and `place` is the folder where the two meet.
"""
