"""Checking the URLs and the options for nats-py, where it would hang or connect unsafely on a wrong one."""

import contextlib
import importlib.metadata
import importlib.util
import os
import re
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

DEFAULT_PORT = 4222
FIRST_TO_INSIST_ON_TLS = (2, 17)
"""A version of nats-py."""


def complete_url(url: str) -> str:
    """With its scheme and its port, which an older nats-py does not add.

    Raises `ValueError`, which does not repeat the URL, since it may hold a password.
    """
    with contextlib.suppress(ValueError):
        parts = urlsplit(url if "://" in url else f"nats://{url}")
        has_path = parts.path.strip("/") or parts.query or parts.fragment
        if parts.scheme in ("nats", "tls") and parts.hostname and not has_path:
            port = "" if parts.port is not None else f":{DEFAULT_PORT}"
            return f"{parts.scheme}://{parts.netloc.rstrip(':')}{port}"
    raise ValueError("A NATS URL looks like nats://HOST:4222, or tls://USER:PASSWORD@HOST:4222.")


def check_credentials(options: dict[str, Any]) -> None:
    """nats-py would try a file that it cannot read for ever."""
    needs_nkeys = any(options.get(name) for name in ("user_credentials", "nkeys_seed", "nkeys_seed_str"))
    if needs_nkeys and importlib.util.find_spec("nkeys") is None:
        raise ValueError("NATS credentials need the package nkeys: pip install 'nats-py[nkeys]'")
    path = options.get("user_credentials")
    if not isinstance(path, str | os.PathLike):
        return
    try:
        content = Path(path).read_bytes()
    except OSError as error:
        raise ValueError(f"Cannot read the NATS credentials file (NATS_CREDS): {error.strerror}.") from None
    # Without the first of these lines, nats-py reads on at the file's end, and blocks the event loop for good.
    if b"BEGIN NATS USER JWT" not in content or b"BEGIN USER NKEY SEED" not in content:
        raise ValueError("The NATS credentials file (NATS_CREDS) must hold a user's JWT and its seed.")


def check_tls(urls: list[str], options: dict[str, Any]) -> None:
    """An older nats-py logs in without TLS, password and all, if the server does not demand it."""
    if not options.get("tls") and not any(url.startswith("tls://") for url in urls):
        return
    installed = importlib.metadata.version("nats-py")
    if tuple(int(number) for number in re.findall(r"\d+", installed)[:2]) < FIRST_TO_INSIST_ON_TLS:
        raise ValueError(f"nats-py {installed} may connect without the TLS asked for: pip install 'nats-py>=2.17'")
