"""What every package needs from the process that it runs in: environment variables, files, tasks and retries.

Nothing here knows of NATS, HTTP or an account.
"""
