"""Each symbol's level and character in market 2. The figures are made up to be plausible, and are not market data."""

import hashlib
from typing import NamedTuple


class Profile(NamedTuple):
    """How one symbol moves."""

    level: float
    """Its price in dollars at the market's reference time."""
    beta: float
    """How far it moves when the market moves by 1."""
    own_volatility: float
    """The yearly volatility of its own walk. If it is negative, the symbol moves against that walk."""
    walk: str | None = None
    """The name of a walk that it shares with related symbols. Without one, it has a walk to itself."""


VIX = "VIX"

# By `symbol_key`.
WELL_KNOWN = {
    # The market, and funds that multiply it
    "SPX": Profile(5420, 1, 0),
    "XSP": Profile(542, 1, 0),
    "SPY": Profile(541, 1, 0),
    "VOO": Profile(497, 1, 0),
    "IVV": Profile(544, 1, 0),
    "SSO": Profile(84, 2, 0),
    "UPRO": Profile(78, 3, 0),
    "SH": Profile(44, -1, 0),
    "SDS": Profile(21, -2, 0),
    "SPXU": Profile(26, -3, 0),
    # Its price follows from implied volatility. The profile serves only its options.
    VIX: Profile(17, -5, 0.3),
    # Other stock indexes
    "VTI": Profile(268, 1.02, 0.015, "small companies"),
    "IWM": Profile(210, 1.1, 0.12, "small companies"),
    "DIA": Profile(400, 0.88, 0.04),
    "NDX": Profile(19_300, 1.17, 0.08, "technology"),
    "QQQ": Profile(470, 1.17, 0.08, "technology"),
    "TQQQ": Profile(68, 3.51, 0.24, "technology"),
    "PSQ": Profile(39, -1.17, -0.08, "technology"),
    "SQQQ": Profile(32, -3.51, -0.24, "technology"),
    "XLK": Profile(222, 1.25, 0.11, "technology"),
    "XLF": Profile(46, 0.95, 0.11),
    "XLE": Profile(88, 0.75, 0.21, "oil"),
    "SCHD": Profile(27, 0.75, 0.08),
    "VXUS": Profile(62, 0.8, 0.09, "abroad"),
    "EFA": Profile(80, 0.8, 0.1, "abroad"),
    "EEM": Profile(44, 0.8, 0.14),
    "VNQ": Profile(89, 0.8, 0.14),
    # Bonds
    "BIL": Profile(91.6, 0, 0.003, "bills"),
    "SGOV": Profile(100.5, 0, 0.003, "bills"),
    "SHY": Profile(82.3, -0.01, 0.016, "bonds"),
    "IEF": Profile(94, -0.06, 0.07, "bonds"),
    "TLT": Profile(90, -0.15, 0.145, "bonds"),
    "BND": Profile(72.8, 0.02, 0.055, "bonds"),
    "AGG": Profile(98.2, 0.02, 0.055, "bonds"),
    "LQD": Profile(108, 0.17, 0.075, "bonds"),
    "HYG": Profile(78.5, 0.35, 0.035, "bonds"),
    # Commodities
    "GLD": Profile(245, 0.08, 0.15, "metals"),
    "SLV": Profile(28, 0.35, 0.27, "metals"),
    "USO": Profile(74, 0.35, 0.31, "oil"),
    # Companies
    "AAPL": Profile(215, 1.15, 0.18),
    "MSFT": Profile(430, 1.1, 0.16),
    "NVDA": Profile(125, 1.9, 0.37),
    "TSLA": Profile(250, 1.9, 0.48),
    "AMZN": Profile(190, 1.3, 0.23),
    "GOOGL": Profile(170, 1.1, 0.22, "Alphabet"),
    "GOOG": Profile(171.5, 1.1, 0.22, "Alphabet"),
    "META": Profile(540, 1.35, 0.28),
    "AMD": Profile(140, 1.8, 0.38),
    "NFLX": Profile(90, 1.15, 0.31),
    "BRKA": Profile(690_000, 0.7, 0.12, "Berkshire"),
    "BRKB": Profile(460, 0.7, 0.12, "Berkshire"),
    "JPM": Profile(225, 1, 0.17),
    "V": Profile(300, 0.85, 0.15),
    "XOM": Profile(112, 0.6, 0.21, "oil"),
    "JNJ": Profile(156, 0.35, 0.15),
    "PG": Profile(165, 0.4, 0.15),
    "KO": Profile(67, 0.4, 0.14),
    "WMT": Profile(85, 0.55, 0.18),
    "COST": Profile(880, 0.75, 0.17),
    "DIS": Profile(102, 1.05, 0.23),
    "F": Profile(11, 1.2, 0.3),
}


def profile_of(key: str) -> Profile:
    """A symbol that is not well known is an ordinary stock, with traits from its hash."""
    if key in WELL_KNOWN:
        return WELL_KNOWN[key]
    level, beta, own_volatility = (byte / 255 for byte in hashlib.sha256(key.encode()).digest()[:3])
    return Profile(level=20 * 20**level, beta=0.5 + beta, own_volatility=0.15 + 0.25 * own_volatility)
