"""Telling an account's past: its fills and movements, what it was worth, and what a stock cost."""
