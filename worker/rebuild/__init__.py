"""One rebuild of one account's snapshot.

`rebuilder` takes a `look` at NATS, decides whether one is needed, and stores the result. `lease` gets the right to call
the backend, within the `budget`. `builder` makes the calls and verifies what they say. `fallback` lets
another worker try when they fail.
"""
