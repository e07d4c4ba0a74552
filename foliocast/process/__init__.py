"""What every long-running command needs as a process: signals, log lines, an HTTP listener and metrics."""

Address = tuple[str, int]
"""A host and a port to listen on."""
