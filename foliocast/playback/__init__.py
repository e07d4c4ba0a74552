"""Playing a recording's lines, for `foliocast replay` and `foliocast sandbox`.

The `player` applies each line to an `account`, which has a `market` of recorded prices. The `stack` serves those
accounts to the real worker. The `sandbox` takes lines one at a time, and answers each with a snapshot.
"""
