"""Stock splits on real prices. Simulated and recorded prices have none.

Begin at `watch`, which stands between the prices and everything that uses them.

| Module | Its job |
|---|---|
| `reports` | Asks the feed which stocks have split |
| `known` | Keeps the last price that an account saw of each thing |
| `detection` | Tells whether a new price has jumped from that one, as if by a split that nobody has reported |
| `from_feed`, `by_hand` | Decide whether a split that the feed or a person tells of is to be applied |
| `adjustment` | Applies it to the books |
| `expiry` | Finds the close for options that expired before a split |
"""
