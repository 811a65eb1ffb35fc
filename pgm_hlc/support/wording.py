"""Names and counts as readers see them, in messages, summaries, figures and reports."""

import difflib
import math
import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator
from typing import Any

import numpy as np

_ALIKE = 0.75  # the share of their letters that two spellings of a name have in common


def shorten(name: object, width: int = 40) -> str:
    """One printable line. The middle is cut, because long questions and answers often differ only at one end."""
    text = "".join(letter for letter in " ".join(str(name).split()) if letter.isprintable())
    return text if len(text) <= width else f"{text[: width // 2]}...{text[3 - width // 2 :]}"


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def rounded(value: float, spread: float) -> str:
    """With the decimals that give `spread`, such as a standard deviation, two or three digits."""
    decimals = max(1 - math.floor(math.log10(spread / 2)), 0) if 0 < spread < math.inf else 2
    return f"{value:z,.{decimals}f}" if decimals < 7 and abs(value) < 1e12 else f"{value:.4g}"


def listing(items: Iterable[object], most: int = 8) -> str:
    """Name a few items in a message."""
    names = [repr(item) for item in items]
    return ", ".join(names[:most]) + (f" and {len(names) - most:,} more" if len(names) > most else "")


def in_words(items: Iterable[object], most: int = 12) -> str:
    """Name a few items in a sentence, as in "a, b and c"."""
    names = list(map(str, items))
    if len(names) > most + 1:
        names[most:] = [f"{len(names) - most:,} others"]
    return " and ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def suggestion(wanted: object, known: Iterable[object]) -> str:
    """A sentence that proposes the nearest known name, or nothing."""
    by_text = {str(name).casefold(): name for name in known}
    nearest = difflib.get_close_matches(str(wanted).casefold(), by_text, n=1)
    return f" Did you mean {by_text[nearest[0]]!r}?" if nearest else ""


def near_misses(wanted: Iterable[object], offered: Iterable[object]) -> Iterator[tuple[object, object]]:
    """Pairs that look like two spellings of one name. Names with different numbers, such as q1 and q2, do not."""
    by_numbers: dict[tuple[str, ...], list[tuple[object, str]]] = defaultdict(list)
    for name in wanted:
        by_numbers[_numbers_in(name)].append((name, _letters_in(name)))
    for other in offered if by_numbers else ():
        numbers = _numbers_in(other)
        letters = _letters_in(other)
        for name, own in by_numbers.get(numbers, ()):
            matcher = difflib.SequenceMatcher(a=own, b=letters)
            shared = matcher.quick_ratio()  # It ignores the letters' order, and is 1 where two are swapped.
            if shared == 1 or (shared >= _ALIKE and matcher.ratio() >= _ALIKE):
                yield name, other


def _numbers_in(name: object) -> tuple[str, ...]:
    return tuple(re.findall(r"0*(\d+)", str(name)))


def _letters_in(name: object) -> str:
    return "".join(filter(str.isalpha, str(name).casefold()))


def plain(label: Any) -> Any:
    """A numpy scalar as Python's own, which prints and saves cleanly."""
    return label.item() if isinstance(label, np.number | np.bool_ | np.str_) else label


def name_counts(counts: Collection[int]) -> str:
    """Some numbers of classes in words."""
    return "1 class" if list(counts) == [1] else f"{in_words(counts)} classes"
