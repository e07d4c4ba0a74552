"""Where the truth about an account lives: one `Backend` protocol and an adapter for each broker.

Every way in which a backend can fail leaves this package as a `Failure`. This module exports nothing, so that
importing one light module of the package does not load HTTP, OAuth and WebSockets. Import each name from the module
that defines it.
"""
