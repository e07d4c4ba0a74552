"""What every long-running command needs as a process: signals, log lines, an HTTP listener and metrics."""
