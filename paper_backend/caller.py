"""Whom a request is for."""

from typing import NamedTuple

from paper_backend.ledger import Ledger
from paper_backend.prices import PriceSource


class Caller(NamedTuple):
    """The account that a request's token belongs to, and the market in which that account lives."""

    ledger: Ledger
    source: PriceSource
