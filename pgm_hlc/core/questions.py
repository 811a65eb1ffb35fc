"""Which column of one wave asks the same question as which column of another, by their names."""

from collections.abc import Hashable, Iterator, Sequence
from itertools import product, starmap
from os.path import commonprefix

from ..support.wording import listing

ByStem = dict[str, Hashable]


def pair_by_name(wave: Sequence[Hashable], first: Sequence[Hashable]) -> dict[Hashable, Hashable]:
    """Return the wave's column for each question of the `first` wave that the names show it to have.

    >>> pair_by_name(["sport_2", "smoke_2"], ["drink_1", "smoke_1", "sport_1"])
    {'smoke_1': 'smoke_2', 'sport_1': 'sport_2'}
    """
    own = next(_find_stems(wave), {})
    others = next(_find_stems(first), {})
    if own.keys() == others.keys():
        return _pair(own, others)
    # Some questions have more in common than all do, so the shortest stems of one wave may be too short.
    all_own = list(_find_stems(wave, keeps_numbers=True))
    all_others = list(_find_stems(first, keeps_numbers=True))
    readings = starmap(_pair, [*product(all_own, all_others[:1]), *product(all_own[:1], all_others)])
    return max(readings, key=len, default={})


def match_by_name(wave: Sequence[Hashable], first: Sequence[Hashable]) -> list[Hashable]:
    """Return a wave's columns in the order of the `first`, which has as many. Where no name tells, their order does.

    >>> match_by_name(["sport_2", "smoke_2"], ["smoke_1", "sport_1"])
    ['smoke_2', 'sport_2']
    """
    pairs = pair_by_name(wave, first)
    if len(pairs) == len(first):
        return [pairs[name] for name in first]
    if pairs.items() <= dict(zip(first, wave, strict=True)).items():
        return list(wave)
    raise ValueError(
        f"By their names, the waves {listing(first)} and {listing(wave)} share only {listing(pairs)}. Leave out the "
        "other questions. If those are the same too, list all in one order, with names that show it."
    )


def _pair(own: ByStem, others: ByStem) -> dict[Hashable, Hashable]:
    return {name: own[stem] for stem, name in others.items() if stem in own}


def _find_stems(names: Sequence[Hashable], keeps_numbers: bool = False) -> Iterator[ByStem]:
    """Yield the names by their stems, shortest first. Any part of their common start and end may mark the wave."""
    texts = list(map(str, names))
    start = len(commonprefix(texts))  # noqa: RUF071
    end = len(commonprefix([text[::-1] for text in texts]))  # noqa: RUF071
    shortest = min(map(len, texts), default=0)
    for before, after in product(range(start, -1, -1), range(end, -1, -1)):
        cuts = ((text, place) for text in texts for place in (before, len(text) - after))
        if before + after > shortest or (keeps_numbers and any(_is_within_number(*cut) for cut in cuts)):
            continue
        by_stem = {text[before : len(text) - after]: name for text, name in zip(texts, names, strict=True)}
        if len(by_stem) == len(names):
            yield by_stem


def _is_within_number(text: str, place: int) -> bool:
    return 0 < place < len(text) and text[place - 1 : place + 1].isdigit()
