"""The variables that say how to reach NATS."""

import os
import re
import ssl
from pathlib import Path

from runtime.variables import Variables, checked_url
from schemas.errors import Misconfigured


def read_nats_server(variables: Variables) -> Path | None:
    program = variables.file("FOLIOCAST_NATS_SERVER")
    if program is not None and not os.access(program, os.X_OK):
        raise variables.refusal("FOLIOCAST_NATS_SERVER", "the path of a program")
    return program


def read_nats_urls(variables: Variables) -> tuple[str, ...]:
    if variables.text("NATS_URL") is None:
        return ()
    urls = []
    for address in variables.items("NATS_URL"):
        url = address if "://" in address else f"nats://{address}"
        urls.append(checked_url("NATS_URL", url, ("nats", "tls"), credentials=True))
    if not urls:
        raise Misconfigured("NATS_URL must be one URL or several, separated by commas.")
    return tuple(urls)


def read_nats_domain(variables: Variables) -> str | None:
    domain = variables.text("FOLIOCAST_NATS_DOMAIN")
    if domain is not None and not re.fullmatch("[A-Za-z0-9_-]{1,255}", domain):
        raise variables.refusal("FOLIOCAST_NATS_DOMAIN", "a JetStream domain's name, of letters, digits, _ and -")
    return domain


def read_nats_max_bytes(variables: Variables) -> int | None:
    if variables.text("FOLIOCAST_NATS_MAX_BYTES") is None:
        return None
    return variables.whole_number("FOLIOCAST_NATS_MAX_BYTES", 0, low=10_000, high=999_999_999_999)


def read_nats_tls(variables: Variables) -> ssl.SSLContext | None:
    authority = variables.file("NATS_CA")
    certificate = variables.file("NATS_CERT")
    key = variables.file("NATS_KEY")
    if key and not certificate:
        raise Misconfigured("NATS_KEY is set, so NATS_CERT must be too.")
    if not authority and not certificate:
        return None
    try:
        context = ssl.create_default_context(cafile=authority)
    except OSError as error:
        raise Misconfigured(f"NATS_CA must be a PEM file of certificates ({error.strerror}).") from None
    if certificate:
        try:
            # Without a password, OpenSSL would ask at the terminal for that of an encrypted key.
            context.load_cert_chain(certificate, key, password="")
        except OSError as error:
            raise Misconfigured(
                f"NATS_CERT and NATS_KEY must be a PEM certificate and its unencrypted key ({error.strerror})."
            ) from None
    return context
