"""From settings to running objects. This is the one place that knows which class stands behind each protocol."""
