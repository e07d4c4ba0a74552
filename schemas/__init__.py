"""What foliocast's parts say to each other, and the pure rules that they judge it by.

Structs, names and functions only: nothing here does I/O or reads a clock.
"""
