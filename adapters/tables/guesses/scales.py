"""Which numbers lie outside a column's own scale.

A scale is a run of evenly spaced numbers. A number is off it if it lies across a break that chance does not explain.
"""

import re
from collections.abc import Mapping
from itertools import pairwise
from statistics import median

from pgm_hlc.data.suspects import MANY_ROWS

Counts = Mapping[float, float]

# Numbers such as 8, 77 and 998 are chosen for codes because they stand out, so they take less evidence than others.
_CODE_SHAPE = re.compile(r"[7-9]|9+[5-9]|(6{2,}|7{2,}|8{2,})")
_MEASUREMENT_CODE = re.compile(r"-[1-9]|-?(9+[5-9]|6{2,}|7{2,}|8{2,}|9{2,}\.9+)|-9[0-4]|-10+")
# A break is no chance if the scale, had it gone on, would have put this many answers into it: e^-5 is under 1%.
_TELLING_FOR_A_CODE = 5
_TELLING = 10
# However thin its tail, a scale does not leap to this many times its top.
_FAR_FOR_A_CODE = 5
_FAR = 20
_MOST_CODES = 9
_MOST_PLAIN_STRAYS = 2
_RARE_SHARE = 0.01
_TOP_OF_SCALE = 10


def off_scale(counts: Counts) -> set[float]:
    fractions = _stray_fractions(counts)
    counts = {value: n for value, n in counts.items() if value not in fractions}
    above = _above_scale({value: n for value, n in counts.items() if value >= 0})
    return fractions | above | _below_scale(sorted(counts.keys() - above))


def off_range(counts: Counts) -> set[float]:
    """The same for a measurement, whose tails may be long: only numbers that are shaped like codes can be off it."""
    values = sorted(counts)
    ends = {*values[: _MOST_CODES + 1], *values[-_MOST_CODES - 1 :]}
    codes = {value for value in ends if _MEASUREMENT_CODE.fullmatch(str(value))}
    rest = [value for value in values if value not in codes]
    if len(rest) < 2:
        return set()
    low = rest[0]
    high = rest[-1]

    def is_off(code: float, end: float) -> bool:
        is_heaped = counts[code] >= max(_TELLING_FOR_A_CODE, 3 * counts[end])  # A tail does not rise again.
        return code < 0 <= low or is_heaped or abs(code - end) > (high - low) / 2

    return {code for code in codes if not low < code < high and is_off(code, low if code < low else high)}


def apart_from_scale(values: set[float], suspects: set[float]) -> set[float]:
    """The suspects that the other values do not lead up to, as 6 leads up to 7, 8 and 9, or 2 down to -2."""
    scale = values - suspects
    if not scale:
        return set()
    step = max((high - low for low, high in pairwise(sorted(scale))), default=1)
    for value in sorted(values & suspects):
        if 0 <= value <= max(scale) + step:
            scale.add(value)
    is_bipolar = min(scale) < 0 or (0 in scale and min(values) == -max(scale) < -1)
    return {value for value in values - scale if value > 0 or not is_bipolar}


def _stray_fractions(counts: Counts) -> set[float]:
    fractions = {value for value in counts if value % 1}
    n_answers = sum(counts.values())
    is_rare = sum(map(counts.__getitem__, fractions)) <= min(_MOST_PLAIN_STRAYS, n_answers * _RARE_SHARE)
    return fractions if is_rare else set()


def _above_scale(counts: Counts) -> set[float]:
    """The values past the first break."""
    values = sorted(counts)
    for place in range(max(1, len(values) - _MOST_CODES), len(values)):
        scale = values[:place]
        rest = values[place:]
        judge = _are_codes if all(_CODE_SHAPE.fullmatch(str(value)) for value in rest) else _are_slips
        if rest[0] - scale[-1] > 1 and judge(scale, rest, counts):
            return set(rest)
    return set()


def _are_codes(scale: list[float], rest: list[float], counts: Counts) -> bool:
    top = scale[-1]
    first = rest[0]
    if len(scale) == 1:
        return first > 10 * max(top, 1)
    n_skipped = _count_skipped(scale, first)
    if n_skipped < 1:  # Codes may follow a scale of wide steps closely, as 8 and 9 follow 1 and 5.
        return first - top > 2 and len(rest) > 1 and rest[1] == first + 1
    if n_skipped == 1 and rest == [7]:  # The top of a scale from 1 to 7, or of a week
        return False
    return (
        _expected_in_break(scale, n_skipped, counts) >= (_TELLING if _is_count(scale, counts) else _TELLING_FOR_A_CODE)
        or counts[first] >= max(5, 2 * counts[top])  # A tail does not rise again.
        or (len(scale) == 2 and n_skipped >= 4 and sum(counts.values()) >= MANY_ROWS)
        or first >= max(_FAR_FOR_A_CODE * top, _TOP_OF_SCALE + 1)
    )


def _are_slips(scale: list[float], rest: list[float], counts: Counts) -> bool:
    """Numbers of no special shape must be few, and far."""
    top = scale[-1]
    first = rest[0]
    n_plain = sum(not _CODE_SHAPE.fullmatch(str(value)) for value in rest)
    is_few = n_plain <= _MOST_PLAIN_STRAYS and sum(map(counts.__getitem__, rest)) < sum(counts.values()) / 2
    may_be_scale = first <= _TOP_OF_SCALE and (len(scale) == 2 or rest[-1] == _TOP_OF_SCALE != first)
    if not is_few or len(scale) == 1 or may_be_scale or first <= 2 * top + 1:
        return False
    if _is_count(scale, counts):
        return first >= _FAR * top
    return first >= _FAR_FOR_A_CODE * top or _expected_in_break(scale, _count_skipped(scale, first), counts) >= _TELLING


def _is_count(scale: list[float], counts: Counts) -> bool:
    """A count thins out from 0, and has a long tail."""
    return scale[0] == 0 and counts[scale[-1]] < counts[0] / 4


def _count_skipped(scale: list[float], following: float) -> int:
    step = max(1, median(high - low for low, high in pairwise(scale[-_MOST_CODES:])))
    return round((following - scale[-1]) / step) - 1


def _expected_in_break(scale: list[float], n_skipped: int, counts: Counts) -> float:
    """How many answers the skipped steps would hold, if the scale went on thinning out as it does at its top."""
    sizes = [counts[value] for value in scale[-3:]]
    decay = min(1, sum(sizes[1:]) / sum(sizes[:-1]), sizes[-1] / sizes[-2])
    return sum(sizes[-1] * decay**power for power in range(1, min(n_skipped, _TOP_OF_SCALE) + 1))


def _below_scale(values: list[float]) -> set[float]:
    """Negative numbers belong to a scale that runs about as far below 0 as above it."""
    depths = [-value for value in reversed(values) if value < 0]
    heights = [value for value in values if value > 0]
    if not heights and len(depths) > 1:  # The whole scale is negative.
        return {-depth for depth in _above_scale(dict.fromkeys(depths, 1))}
    top = max(heights, default=0)
    step = min((high - low for low, high in pairwise([0, *heights])), default=1)
    run: list[float] = []
    for depth in depths:
        is_leap = depth - max(run, default=0) > 2 * max(step, 1)
        if is_leap and depth != top and (depth > top or _CODE_SHAPE.fullmatch(str(depth))):
            break
        run.append(depth)
    if 0 not in values and heights[:1] == [1]:  # Without a midpoint, only a mirror image shows a scale.
        is_bipolar = run == heights
    else:
        is_as_long = 2 * len(run) >= len(heights) and max(run, default=0) >= min(top - 1, top / 2 + 0.5)
        is_bipolar = is_as_long or len(run) > _MOST_CODES or any(depth % 1 for depth in run)
    return {-depth for depth in depths[len(run) * is_bipolar :]}
