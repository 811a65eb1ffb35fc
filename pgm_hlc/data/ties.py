"""Whether tied columns spell their answers alike, so that their labels can be pooled."""

from collections.abc import Hashable, Mapping
from itertools import combinations
from typing import Any

from ..support.wording import listing
from .frames import sort_labels
from .suspects import Counts

# A label's absence from a column needs a cause if the label is not rare, and would have occurred there this often.
_RARE = 0.02
_TELLING_COUNT = 5


def refuse_unlike_labels(counts: Mapping[Hashable, Counts]) -> None:
    """Raise if two columns seem to be coded differently. A wave may lack an answer, but has no others in its place."""
    answers = {name: {label: n for label, n in own.items() if label is not None} for name, own in counts.items()}
    for first, second in combinations(filter(answers.__getitem__, answers), 2):
        if _are_coded_differently(answers[first], answers[second]):
            raise ValueError(
                f"The tied columns {first!r} and {second!r} seem to be coded differently: one holds "
                f"{listing(sort_labels(list(answers[first])))}, and the other "
                f"{listing(sort_labels(list(answers[second])))}. Recode them alike. If they are, make them "
                "categoricals with the same categories, or list their states in state_names or the codebook."
            )


def _are_coded_differently(first: Counts, second: Counts) -> bool:
    only_first = first.keys() - second.keys()
    only_second = second.keys() - first.keys()
    if _has_respellings(only_first, second) or _has_respellings(only_second, first):
        return True
    if only_first and only_second:
        are_disjoint = len(only_first) == len(first) and max(len(first), len(second)) > 1
        return are_disjoint or _misses(first, second, _RARE) or _misses(second, first, _RARE)
    # One column has all the labels. It is on a longer scale if most of its answers are beyond those of the other.
    longer, shorter = (first, second) if only_first else (second, first)
    return len(shorter) > 1 and _misses(longer, shorter, 0.5)


def _misses(counts: Counts, other: Counts, least_share: float) -> bool:
    """Return whether the labels that `other` lacks have more than a share of `counts`, and chance is no excuse."""
    share = sum(n for label, n in counts.items() if label not in other) / sum(counts.values())
    return share > least_share and share * sum(other.values()) >= _TELLING_COUNT


def _has_respellings(labels: set[Any], others: Counts) -> bool:
    """Return whether any label differs from one of the others only in case, spaces or type."""
    return not set(map(_bare, labels)).isdisjoint(map(_bare, others))


def _bare(label: Any) -> str:
    return "".join(str(label).casefold().split())
