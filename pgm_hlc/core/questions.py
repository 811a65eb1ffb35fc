"""Which column of one wave asks the same question as which column of another, by their names."""

import re
from collections.abc import Callable, Hashable, Sequence
from os.path import commonprefix

_WORD_OR_NUMBER = re.compile(r"[^\W\d_]+|\d+")

Stem = tuple[str, ...]


def pair_by_name(wave: Sequence[Hashable], first: Sequence[Hashable]) -> dict[Hashable, Hashable]:
    """Return the wave's column for each question of the `first` wave that the names show it to have.

    >>> pair_by_name(["sport_2", "smoke_2"], ["drink_1", "smoke_1", "sport_1"])
    {'smoke_1': 'smoke_2', 'sport_1': 'sport_2'}
    """
    own = _by_stem(wave, list)
    others = _by_stem(first, list)
    if not own or own.keys() != others.keys():
        # In some of the questions, a common letter may be part of the stems. So only whole words are cut off.
        own = _by_stem(wave, _WORD_OR_NUMBER.findall)
        others = _by_stem(first, _WORD_OR_NUMBER.findall)
    shared = [stem for stem in others if stem in own]
    are_numbers = all("".join(stem).isdigit() for stem in shared)
    if are_numbers and len(shared) < min(len(wave), len(first)):  # Q1 to Q4 may have become Q3 to Q6.
        return {}
    return {others[stem]: own[stem] for stem in shared}


def match_by_name(wave: Sequence[Hashable], first: Sequence[Hashable]) -> list[Hashable]:
    """Return a wave's columns in the order of the `first`, which has as many. Where no name tells, their order does.

    >>> match_by_name(["sport_2", "smoke_2"], ["smoke_1", "sport_1"])
    ['smoke_2', 'sport_2']
    """
    pairs = pair_by_name(wave, first)
    paired = set(pairs.values())
    rest = (name for name in wave if name not in paired)
    return [pairs[name] if name in pairs else next(rest) for name in first]


def _by_stem(names: Sequence[Hashable], split: Callable[[str], list[str]]) -> dict[Stem, Hashable]:
    """Return the names by what is left without the start and the end that they all share, if that tells them apart."""
    parts = [split(str(name)) for name in names]
    start = len(commonprefix(parts))  # noqa: RUF071
    rests = [each[start:][::-1] for each in parts]
    end = len(commonprefix(rests))  # noqa: RUF071
    by_stem = {tuple(rest[end:]): name for rest, name in zip(rests, names, strict=True)}
    return by_stem if len(by_stem) == len(names) else {}
