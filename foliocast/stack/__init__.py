"""The embedded stack: a nats-server, the paper backend and a worker, for whatever the settings do not name.

`supervisor` runs them, `client` starts them and keeps them running, and `folder` is where the two meet.
"""
