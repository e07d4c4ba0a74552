"""foliocast's environment variables, as the arguments of a `Client`. An empty variable counts as unset."""

import ssl
from collections.abc import Mapping
from typing import Any


def client_arguments(environ: Mapping[str, str], options: Mapping[str, Any]) -> dict[str, Any]:
    """`options`, and the variables that they do not outrank. Raises `ValueError`, which names the variable."""
    # An empty `nats` is a slip, and must not fall back to another server.
    nats = options.get("nats", _variable(environ, "NATS_URL"))
    if nats is None and "nats" not in options:
        raise ValueError("NATS_URL is not set. For the embedded stack, `foliocast doctor` names a file that sets it.")
    settings: dict[str, Any] = {
        "namespace": _variable(environ, "FOLIOCAST_NAMESPACE"),
        "domain": _variable(environ, "FOLIOCAST_NATS_DOMAIN"),
    }
    if isinstance(nats, str):  # a connection has logged in already
        settings["user_credentials"] = _variable(environ, "NATS_CREDS")
        settings["tls"] = None if "tls" in options else _tls(environ)
    given = {name: value for name, value in settings.items() if value is not None}
    return {**given, **options, "nats": nats}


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
