"""Which column of one wave asks the same question as which column of another, by their names."""

from collections.abc import Hashable, Sequence
from os.path import commonprefix


def match_by_name(wave: Sequence[Hashable], first: Sequence[Hashable]) -> list[Hashable]:
    """Return a wave's columns in the order of the `first` wave's questions, or as they are if the names do not tell.

    >>> match_by_name(["sport_2", "smoke_2"], ["smoke_1", "sport_1"])
    ['smoke_2', 'sport_2']
    """
    by_stem = dict(zip(_stems(wave), wave, strict=True))
    wanted = _stems(first)
    if len(by_stem) < len(wave) or sorted(by_stem) != sorted(wanted):
        return list(wave)
    return [by_stem[stem] for stem in wanted]


def _stems(names: Sequence[Hashable]) -> list[str]:
    """Return the names without the start and the end that they all share."""
    texts = list(map(str, names))
    start = commonprefix(texts)  # noqa: RUF071
    rests = [text.removeprefix(start) for text in texts]
    end = commonprefix([rest[::-1] for rest in rests])[::-1]  # noqa: RUF071
    return [rest.removesuffix(end) for rest in rests]
