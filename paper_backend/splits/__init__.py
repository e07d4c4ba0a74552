"""Stock splits on real prices. Simulated and recorded prices have none.

`watch` stands between the prices and everything that uses them. It has `adjustment` apply what `reports` tell of, and
asks `detection` whether a price has jumped as if by a split that nobody has reported.
"""
