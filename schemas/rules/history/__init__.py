"""The history's pure rules.

A **record** is the account at one moment: a snapshot, or a backend's later valuation of that moment. Fills and
movements are its **entries**. `reconciling` finds the record in which each entry first shows, and `returns` needs that
to tell a deposit from a gain.
"""
