"""Every query of the paper database, with a module for each table. Callers see typed rows, and no SQL.

A repository never begins a transaction. Its caller does, because one change spans several tables.
"""
