from schemas import wire
from snapshot_store.codec import SnapshotCodec
from tests.harness.samples import option, snapshot, stock

OURS = snapshot(stocks=[stock()])
THEIRS = snapshot(options=[option()])


def test_the_last_snapshot_that_was_encoded_is_not_decoded_again():
    codec = SnapshotCodec()
    codec.encode(OURS)
    assert codec.decode(wire.encode(OURS)) is OURS


def test_it_stands_in_for_nothing_else():
    codec = SnapshotCodec()
    codec.encode(OURS)
    assert codec.decode(wire.encode(THEIRS)) == THEIRS
    assert codec.decode(b"junk") is None
    assert codec.encode(THEIRS) == wire.encode(THEIRS)
