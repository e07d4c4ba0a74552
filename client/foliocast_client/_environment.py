"""foliocast's environment variables, as the arguments of a `Client`. An empty variable counts as unset."""

import ssl
from collections.abc import Mapping
from typing import Any


def client_arguments(environ: Mapping[str, str]) -> dict[str, Any]:
    """Raises `ValueError`, which names the variable."""
    arguments: dict[str, Any] = {
        "nats": _variable(environ, "NATS_URL"),
        "namespace": _variable(environ, "FOLIOCAST_NAMESPACE"),
        "domain": _variable(environ, "FOLIOCAST_NATS_DOMAIN"),
        "user_credentials": _variable(environ, "NATS_CREDS"),
        "tls": _tls(environ),
    }
    if arguments["nats"] is None:
        raise ValueError("NATS_URL is not set. For the embedded stack, `foliocast doctor` names a file that sets it.")
    return {name: value for name, value in arguments.items() if value is not None}


def _variable(environ: Mapping[str, str], name: str) -> str | None:
    return environ.get(name, "").strip() or None


def _tls(environ: Mapping[str, str]) -> ssl.SSLContext | None:
    authority = _variable(environ, "NATS_CA")
    certificate = _variable(environ, "NATS_CERT")
    key = _variable(environ, "NATS_KEY")
    if key and not certificate:
        raise ValueError("NATS_KEY is set, so NATS_CERT must be too.")
    if not authority and not certificate:
        return None
    try:
        context = ssl.create_default_context(cafile=authority)
    except OSError as error:
        raise ValueError(f"NATS_CA must be a PEM file of certificates ({error.strerror}).") from None
    if certificate:
        try:
            # Without a password, OpenSSL would ask at the terminal for that of an encrypted key.
            context.load_cert_chain(certificate, key, password="")
        except OSError as error:
            message = f"NATS_CERT and NATS_KEY must be a PEM certificate and its unencrypted key ({error.strerror})."
            raise ValueError(message) from None
    return context
