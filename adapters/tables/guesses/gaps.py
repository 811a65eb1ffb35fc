"""Cells that seem to stand for no answer, judged by each column's own scale and by its labels."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping

from pgm_hlc.data.suspects import MANY_ROWS
from pgm_hlc.support.options import option
from pgm_hlc.support.wording import listing

from ..answers import GAPS, Label, in_sorted_order, parse_label
from ..codebook import Codebook, Entry, SettingGuess
from ..columns import SourceColumn, without_code
from .scales import apart_from_scale, off_range, off_scale

# What programs and people type for nothing
_MARK = re.compile(r"n/?a|n\.a\.?|nan|<na>|null|[-+]?inf|[-.*_–—]+|#+|\.[a-z]|#n[/a-z]+|#[a-z/0]+[!?]", re.IGNORECASE)
# Why an answer is lacking. A label may start with its code.
_NO_ANSWER = re.compile(
    r"[-\d\W]*(refus(ed|al)|(system |user )?missing( data| values?)?|no (answer|response|data)|inapplicable|"
    r"not (asked|answered|ascertained|stated|reached|displayed)|(legitimate |valid )?skip(ped)?|"
    r"(item |unit )?non-?response)\W*",
    re.IGNORECASE,
)
# These may be answers that a question offers. They count as gaps where they are codes, or stand beside other gaps.
_NO_OPINION = re.compile(
    r"[-\d\W]*(do(n.?t| not) know|dk|can.?t (say|choose)|(prefer not|declined?) to (say|answer)|not applicable|"
    r"does not apply|iap|refused|missing)\b(\W*|\s*[/(,:-].*| or .*)",
    re.IGNORECASE,
)
_OTHER = re.compile(r"[-\d\W]*(others?|none|neither|both|something else)\b.*", re.IGNORECASE)
_STOCK_ANSWER = re.compile(
    r"(i (would )?)?(do(n.?t| not) (know|remember|want to (say|answer))|can.?t (say|choose|remember)|not applicable|"
    r"(prefer not|rather not|declined?)( to)? (say|answer|disclose)|prefer to self.describe|does not apply|"
    r"others?|neither|both|something else|(none|all)( of (these|the above))?)\W*",
    re.IGNORECASE,
)
# Such as "5+", "3-4", "1,5", "1 - Poor" and "Poor (1)"
_SCALE_POINT = re.compile(
    r"[<>≤≥]=? ?\d+|\d+ ?(\+|[-,] ?\d+)|\d\d?\W+[^\W\d]{2}.*|\D{3,}\d\d?\W*|none|never", re.IGNORECASE
)
_LONGEST_ABBREVIATION = 3
_MOST_STEPS = 21
_ROWS_PER_STEP = 5
_PLAIN_CODES = (-9, 999)  # and those beyond them
# A code that is plain in one column vouches for itself in at most this many others.
_COLUMNS_PER_PLAIN_ONE = 2
_REGION = re.compile(r"(?!NO|OK)[A-Z]{2}|APAC|EMEA|LATAM")

Reasons = dict[Label, str]  # Why each code seems to be a gap


def marks_a_gap(label: Label) -> bool:
    """Whether a label does so in any column."""
    if isinstance(label, str):
        return bool(_MARK.fullmatch(label) or _NO_ANSWER.fullmatch(label))
    return label < -1


def is_scale_point(text: str) -> bool:
    return _SCALE_POINT.fullmatch(text) is not None


def is_stock_answer(text: str) -> bool:
    """Whether any question might offer it, as it might "Don't know" or "None of these"."""
    return _STOCK_ANSWER.fullmatch(text) is not None


def guess_gaps(columns: Mapping[str, SourceColumn], codebook: Codebook) -> dict[str, list[SettingGuess]]:
    """A survey uses the same codes throughout, so a code that is plain in one column takes less evidence in another."""
    codes = {name: _count_codes(column) for name, column in columns.items()}
    reasons = {name: _judge(column, codes[name]) for name, column in columns.items()}
    n_plain = Counter(code for own in reasons.values() for code in own if not isinstance(code, str))
    known = set(n_plain)
    scales = {
        name: {code for code in codes[name].keys() - reasons[name] if not isinstance(code, str)} for name in codes
    }
    apart = {
        name: apart_from_scale(scales[name], known)
        for name, each in columns.items()
        if not (each.entry.labels or each.entry.is_identifier or _is_measurement(each))
    }
    n_apart = Counter(code for own in apart.values() for code in own)
    na_is_a_gap = any("NA" in each.texts and not _lists_regions(each) for each in columns.values())
    # A saved model's items have the table's codes in their entries, even where these rows do not show them.
    listed = {code for entry in codebook.entries.values() for code in entry.missing if not isinstance(code, str)}
    guesses = {}
    for name, column in columns.items():
        likely = [code for code in apart.get(name, ()) if n_apart[code] <= _COLUMNS_PER_PLAIN_ONE * n_plain[code]]
        reasons[name] |= dict.fromkeys(likely, "a gap code of other columns")
        guesses[name] = [
            *_propose(column, reasons[name]),
            *_guess_answers(column, scales[name] - reasons[name].keys(), known | listed, codebook),
            *_guess_region(column, na_is_a_gap),
        ]
    return guesses


def _count_codes(column: SourceColumn) -> Counter[Label]:
    """Of all cells but the plain gaps, since the declared ones help to show where the scale ends."""
    counts = Counter[Label]()
    for code, size in zip(column.codes, column.sizes, strict=True):
        if code not in GAPS:
            counts[code] += size
    return counts


def _judge(column: SourceColumn, counts: Counter[Label]) -> Reasons:
    if column.entry.split or column.entry.ticked:
        return {code: "no option" for code in counts if marks_a_gap(code) and code != column.entry.ticked}
    if column.entry.is_identifier:
        return {code: "a mark for nothing" for code in counts if marks_a_gap(code)}
    labels = {
        code: str(without_code(label, code))
        for code, label in zip(column.codes, column.labels, strict=True)
        if isinstance(label, str) and code in counts
    }
    numbers = {code: n for code, n in counts.items() if not isinstance(code, str)}
    texts = {code: n for code, n in counts.items() if isinstance(code, str)}

    reasons: Reasons = {code: "worded as no answer" for code in labels if _NO_ANSWER.fullmatch(labels[code])}
    if reasons or numbers:
        reasons |= {code: "worded as no answer" for code in labels if _NO_OPINION.fullmatch(labels[code])}
    are_signs = any(text.strip("+") == "" for text in texts) or {"*", "**"} <= texts.keys()
    reasons |= {
        code: "a mark for nothing"
        for code in labels
        if _MARK.fullmatch(labels[code]) and not (are_signs and not labels[code].strip("-*"))
    }
    reasons |= dict.fromkeys(_off_scale(column, numbers, labels, reasons), "off its scale")
    others = {text: n for text, n in texts.items() if text not in reasons}
    if column.is_numeric and (column.entry.is_numeric or sum(numbers.values()) > sum(others.values())):
        strays = [code for code, answer in zip(column.codes, column.given, strict=True) if isinstance(answer, str)]
        return dict.fromkeys(strays if numbers else (), "no number") | reasons
    return reasons | dict.fromkeys(_stray_texts(numbers, others), "no number")


def _off_scale(
    column: SourceColumn, numbers: Mapping[float, int], labels: Mapping[Label, str], gaps: Reasons
) -> list[float]:
    """A labelled code belongs to the scale even if nobody chose it, and one labelled "Other" belongs anywhere."""
    offered: dict[float, int] = {
        code: 1
        for text, label in column.entry.labels.items()
        if isinstance(code := parse_label(text), int) and not (_NO_OPINION.fullmatch(str(label)) or marks_a_gap(label))
    }
    judge = off_range if _is_measurement(column) else off_scale
    found = judge({code: n for code, n in {**offered, **numbers}.items() if code not in gaps})
    if column.is_numeric and column.n_rows < MANY_ROWS:  # A few rows show no range.
        found = {code for code in found if not _PLAIN_CODES[0] < code < _PLAIN_CODES[1]}
    return [code for code in found if code in numbers and not _OTHER.fullmatch(labels.get(code, ""))]


def _is_measurement(column: SourceColumn) -> bool:
    """Whether its numbers are too many, or too uneven, to be the steps of a scale."""
    is_short = len(column.codes) <= min(_MOST_STEPS, column.n_rows / _ROWS_PER_STEP)
    return column.is_numeric and not (is_short and not any(isinstance(code, float) for code in column.codes))


def _stray_texts(numbers: Mapping[float, int], texts: Mapping[str, int]) -> list[str]:
    """Among numbers, words belong only at the ends of the scale: "5 or more", or both of "Disagree" and "Agree"."""
    n_numbers = sum(numbers.values())
    n_texts = sum(texts.values())
    if len(numbers) < 2 or n_numbers < max(n_texts, MANY_ROWS):
        return []
    words = [text for text in texts if not is_scale_point(text)]
    may_be_ends = [text for text in words if len(text) > _LONGEST_ABBREVIATION and texts[text] > 1]
    are_ends = len(may_be_ends) == 2 or (len(may_be_ends) == 1 and min(numbers) == 2)
    return [text for text in words if not (are_ends and text in may_be_ends)]


def _propose(column: SourceColumn, reasons: Reasons) -> Iterator[SettingGuess]:
    declared = column.entry.not_missing
    open_codes = {
        code: label
        for code, label, answer in zip(column.codes, column.labels, column.given, strict=True)
        if code in reasons and answer is not None and {code, label, without_code(label, code)}.isdisjoint(declared)
    }
    if open_codes:
        codes = in_sorted_order(open_codes)
        shown = (repr(code) if open_codes[code] == code else f"{code!r} ({open_codes[code]})" for code in codes)
        why = ", or ".join(dict.fromkeys(map(reasons.__getitem__, codes)))
        yield SettingGuess(column.name, {"missing": codes}, f"{', '.join(shown)} may be no answer: {why}", _either())


def _guess_answers(
    column: SourceColumn, scale: set[float], known: set[float], codebook: Codebook
) -> Iterator[SettingGuess]:
    """A code for the whole table, such as 7, may be a real answer on a longer scale."""
    shared = set(codebook.layout.missing).difference(codebook.entries.get(column.name, Entry()).missing)
    answers = scale - set(column.entry.missing)
    inside = [
        code for code in sorted(scale & known & shared - answers) if answers and min(answers) < code < max(answers)
    ]
    if inside:
        reason = f"{listing(inside)} may be no gap here, but part of its scale"
        yield SettingGuess(
            column.name, {"not_missing": inside}, reason, "Give each column its own gap codes, in a codebook."
        )


def _guess_region(column: SourceColumn, is_gap_elsewhere: bool) -> Iterator[SettingGuess]:
    if (
        "NA" in column.texts
        and "NA" not in [*column.entry.missing, *column.entry.not_missing]
        and _lists_regions(column)
    ):
        reason = "among such abbreviations, 'NA' may be a gap or an answer, such as North America"
        yield SettingGuess(column.name, {"missing" if is_gap_elsewhere else "not_missing": ["NA"]}, reason, _either())


def _lists_regions(column: SourceColumn) -> bool:
    labels = list(map(str, column.counts))
    return any(map(_REGION.fullmatch, labels)) and sum(label.isupper() for label in labels) >= len(labels) / 2


def _either() -> str:
    return f"Pass a code that marks a gap as {option('missing')}, and one that is an answer as {option('not_missing')}."
