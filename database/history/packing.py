"""A record's body: a snapshot without its trades, as compressed JSON."""

import zlib

from msgspec.structs import replace

from schemas import wire
from schemas.snapshot import Snapshot

# What nearly every snapshot says, so that no record need repeat it. It is part of the database's format: with another
# dictionary, no stored record could be read.
_DICTIONARY = (
    b'{"trade_id":"trd-","side":"buy","price":,"expires_at":"","status":"pending","stage":"planned","working",'
    b'"order_type":"limit","limit_price":,"stop_price":,"time_in_force":"gtc","option_type":"call","put","strike":,'
    b'"expiration":"20","delta":0.,"gamma":0.0,"theta":-0.,"vega":0.,"iv":0.,"underlying_price":'
    b'{"schema_version":1,"account":{"account_id":"paper-001","balance":,"starting_balance":100000.00,"buying_power":,'
    b'"as_of":"20-05:00","mode":"live"},"summary":{"equity":,"market_value":,"unrealized_pl":,"total_pl":null,'
    b'"day_pl":,"greeks":{},"warnings":[{"code":"simulated_prices","message":"Prices are simulated. They say nothing '
    b'about any real market."}]},"freshness":{"built_at":"20+00:00","fresh_until":"20+00:00","event_seq":,'
    b'"event_time":"20+00:00","verified":true,"origin":""},"stock_positions":[{"symbol":"","quantity":,"avg_price":,'
    b'"current_price":,"market_value":,"unrealized_pl":,"unrealized_pl_pct":,"day_pl":},{"symbol":"}],'
    b'"option_positions":[],"pending_trades":[],"recent_trades":[]}'
)


def packed(snapshot: Snapshot) -> bytes:
    compressor = zlib.compressobj(zdict=_DICTIONARY)
    return compressor.compress(wire.encode(replace(snapshot, recent_trades=[]))) + compressor.flush()


def unpacked(body: bytes) -> Snapshot:
    return wire.decode(zlib.decompressobj(zdict=_DICTIONARY).decompress(body), Snapshot)
