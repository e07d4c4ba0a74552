"""What it takes to reach a broker. No secret shows in a repr."""

from dataclasses import dataclass, field
from pathlib import Path


@dataclass(frozen=True, kw_only=True)
class AlpacaLogin:
    key: str = field(repr=False)
    secret: str = field(repr=False)
    paper: bool
    api_url: str
    data_url: str
    stream_url: str


@dataclass(frozen=True, kw_only=True)
class SchwabLogin:
    client_id: str = field(repr=False)
    client_secret: str = field(repr=False)
    token_file: Path
    api_url: str
    account: str | None = None
    callback_url: str | None = None
    stream: bool = False


Login = AlpacaLogin | SchwabLogin
