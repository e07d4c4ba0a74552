"""Schwab, read-only: `account` makes the requests, `readings` maps their rows, and `tokens` keeps the login alive."""
