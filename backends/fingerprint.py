"""Telling credentials apart without storing them."""

import hmac


def fingerprint(secret: str, *context: str) -> str:
    """A digest that is equal for an equal secret and context, and of no use in finding the secret."""
    message = "\n".join(["foliocast", *context])
    return hmac.new(secret.encode(), message.encode(), "sha256").hexdigest()[:32]
