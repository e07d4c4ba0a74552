from random import Random

from runtime.backoff import Backoff

BACKOFF = Backoff(first=0.5, longest=10)


def test_the_pause_doubles_up_to_the_longest():
    assert [BACKOFF.pause(failures) for failures in range(1, 8)] == [0.5, 1, 2, 4, 8, 10, 10]


def test_a_year_of_failures_does_not_overflow():
    assert BACKOFF.pause(3_000_000) == 10


def test_jitter_takes_off_up_to_half():
    jitter = Random(1)
    pauses = [BACKOFF.jittered(3, jitter) for _ in range(200)]
    assert 1 <= min(pauses) < 1.1
    assert 1.9 < max(pauses) <= 2
