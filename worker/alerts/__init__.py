"""Checking alerts on each snapshot, and telling of those that fire."""
