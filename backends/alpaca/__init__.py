"""Alpaca, read-only: `account` makes the requests, `readings` maps their rows, and `stream` hears of orders."""
