"""When two names in a recording are so alike that one is probably a typing slip for the other."""

import re
from os.path import commonprefix

MIN_WORD_LENGTH = 4
"""In a shorter word, one letter is what tells two names apart, as in `desk-a` and `desk-b`."""

_PUNCTUATION_AND_LEADING_ZEROS = re.compile(r"[\W_]|(?<![0-9])0+(?=[0-9])")
_WORDS_AND_NUMBERS = re.compile(r"[^\W\d_]+|\d+")


def folded(name: str) -> str:
    """Equal for names that differ only in letter case, punctuation or leading zeros."""
    return _PUNCTUATION_AND_LEADING_ZEROS.sub("", name.casefold())


def one_slip_apart(one: str, other: str) -> bool:
    """Whether a single character was added, dropped or changed, or two neighbours were swapped."""
    if one == other or abs(len(one) - len(other)) > 1:
        return False
    shared = len(commonprefix([one, other]))  # noqa: RUF071 (these are names, to be compared by character)
    rest = one[shared:]
    other_rest = other[shared:]
    added_or_dropped = rest[1:] == other_rest or rest == other_rest[1:]
    changed = rest[1:] == other_rest[1:]
    swapped = rest[:2] == other_rest[:2][::-1] and rest[2:] == other_rest[2:]
    return added_or_dropped or changed or swapped


def words(name: str) -> list[str]:
    """The name's runs of letters and of digits, in lower case."""
    return _WORDS_AND_NUMBERS.findall(name.casefold())


def one_word_misspelled(one: list[str], other: list[str]) -> bool:
    """Whether two names, given as their `words`, differ by one slip in one word. Another number is no slip."""
    if len(one) != len(other):
        return False
    differing = [pair for pair in zip(one, other, strict=True) if pair[0] != pair[1]]
    if len(differing) != 1:
        return False
    word, other_word = differing[0]
    if not (word + other_word).isalpha():
        return False
    is_long = max(len(word), len(other_word)) >= MIN_WORD_LENGTH
    same_letters = sorted(word) == sorted(other_word)
    return (is_long or same_letters) and one_slip_apart(word, other_word)
