"""Questions that are no plain choice of one answer: multiple choices, tick boxes, and choices with a write-in."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from typing import Any

from pgm_hlc.data.suspects import FEWEST_TELLING_ROWS, FREE_TEXT, MANY_ROWS, is_email, suspicion, texts_used_once
from pgm_hlc.support.options import option
from pgm_hlc.support.wording import counted, listing

from ..answers import Label, in_sorted_order, meaning, parse_label
from ..cells import TableCells
from ..codebook import Codebook, SettingGuess
from ..columns import SourceColumn, filled_rows, holds_only_ticks, parts_of
from .gaps import marks_a_gap
from .roles import is_open_question
from .write_ins import find_write_ins

_MARKS = [";", "|", ","]
_HALF_POINT = re.compile(r"\d+,(0|5|25|75)0*")
_TICKS = {1, "x", "y", "yes", "true", "on", "checked", "selected", "✓", "✔"}
_NO_COMMENT = {"no", "none", "nothing", "nope", "no comment", "no comments", "ok", "thanks", "thank you"}
# Of the answers to a closed question, at most this share is in the respondents' own words.
_MOST_WRITTEN_IN = 0.2


def guess_form(column: SourceColumn, shared: Collection[Any]) -> SettingGuess | None:
    return _guess_multiple_choice(column) or _guess_tick_box(column) or _guess_write_ins(column, shared)


def guess_empty_rows(cells: TableCells, codebook: Codebook, names: Collection[str]) -> list[SettingGuess]:
    """Where a sheet holds nothing but ticks, a row that sets others apart looks like one that ticked nothing."""
    boxes = [entry for entry in map(codebook.__getitem__, names) if entry.ticked or entry.split]
    if cells.layout.header_rows is None or all("" in entry.missing for entry in boxes):
        return []
    is_filled = filled_rows(cells, cells.names)
    if is_filled.all() or not holds_only_ticks(cells, codebook, is_filled):
        return []
    rows = cells.texts.index[~is_filled].tolist()
    reason = f"an empty row ({listing(rows)}) may be someone who ticked nothing, or a mere spacer"
    remedy = f"Count empty rows with {option('empty_rows', 'answers')}, or not with {option('empty_rows', 'gaps')}."
    return [SettingGuess(None, {"empty_rows": "answers"}, reason, remedy)]


def _guess_multiple_choice(column: SourceColumn) -> SettingGuess | None:
    """Its cells are combinations of a few options, some of which also come alone or with other partners."""
    entry = column.entry
    if (
        entry.split is False
        or entry.is_auxiliary
        or entry.options
        or entry.labels
        or not any(isinstance(each, str) for each in column.counts)
    ):
        return None
    counts = {str(label): n for label, n in column.counts.items() if not marks_a_gap(label)}
    for mark in [entry.split] if entry.split else _MARKS:
        if any(mark in text for text in counts) and (options := _options(counts, mark, is_known=bool(entry.split))):
            return SettingGuess(
                column.name,
                {"split": mark, "options": in_sorted_order(map(parse_label, options))},
                f"it looks like a multiple choice, with {mark!r} between its options",
                "Split it in a codebook, or write split = false there.",
            )
    return None


def _options(counts: Mapping[str, int], mark: str, is_known: bool) -> list[str]:
    """Those that are chosen more than once. Any other part may be a respondent's own words."""
    parts: dict[str, list[str]] = {}
    usual: dict[Label, str] = {}  # The spelling of each part in the commonest cell that has it
    for text in sorted(counts, key=counts.__getitem__, reverse=True):
        parts[text] = [usual.setdefault(meaning(part), part) for part in parts_of(text, mark)]
    uses = Counter[str]()
    cells_with = defaultdict(set)
    for text, own in parts.items():
        for part in own:
            uses[part] += counts[text]
            cells_with[part].add(text)
    pieces: dict[frozenset[str], list[str]] = defaultdict(list)  # Parts that never come apart are one option.
    for part in uses:
        if uses[part] > 1 and not is_email(part):
            pieces[frozenset(cells_with[part])].append(part)
    options = [_span(min(cells), own) for cells, own in pieces.items()]
    if is_known:
        return options

    known = {part for own in pieces.values() for part in own}
    plain = [text for text, own in parts.items() if own and known.issuperset(own)]
    n_options = Counter(text for cells in pieces for text in cells)
    combined = [text for text in plain if n_options[text] > 1]
    n_alone = len(plain) - len(combined)
    is_multiple = (
        sum(counts.values()) >= FEWEST_TELLING_ROWS
        and sum(map(counts.__getitem__, plain)) >= sum(counts.values()) * (1 - 2 * _MOST_WRITTEN_IN)
        and len(plain) > len(options) >= 2
        and (n_alone >= 2 or len(plain) >= 2 * len(options))
        and not all(map(_HALF_POINT.fullmatch, combined))
    )
    return options if is_multiple else []


def _span(text: str, parts: list[str]) -> str:
    """The parts as `text` spells them, with their marks, if they stand together."""
    found = re.search(r"\s*\S\s*".join(map(re.escape, parts)), text)
    return found[0] if found else parts[0]


def _guess_tick_box(column: SourceColumn) -> SettingGuess | None:
    """It holds one text, or nothing. As an item it could say nothing, since its gaps are its other answer."""
    answers = [label for label, _ in column.counts.most_common() if not marks_a_gap(label)]
    if column.entry.ticked is not None or not (answers and answers[0] and column.size_of("")):
        return None
    tick = answers[0]
    others = [label for label in answers if meaning(label) != meaning(tick)]
    if column.n_rows < FEWEST_TELLING_ROWS or any(column.counts[label] > 1 for label in others):
        return None
    heading = str(meaning(f"{column.name} {column.entry.wording or ''}"))
    is_named = isinstance(tick, str) and re.search(rf"(?<!\w){re.escape(str(meaning(tick)))}(?!\w)", heading)
    is_own_words = column.counts[tick] == 1 or is_email(str(tick)) or is_open_question(column)
    if not (is_named and len(others) < column.counts[tick]) and (
        others or (is_own_words and meaning(tick) not in _TICKS)
    ):
        return None
    return SettingGuess(
        column.name,
        {"ticked": tick} | ({"only": [tick]} if others else {}),
        "it looks like a tick box, which is empty for a no",
        "Say so in a codebook, or write ticked = false there.",
    )


def _guess_write_ins(column: SourceColumn, shared: Collection[Any]) -> SettingGuess | None:
    """A closed question with a few answers in the respondents' own words, which no model may hold."""
    counts = column.counts
    entry = column.entry
    if entry.split or entry.ticked or is_open_question(column):
        return None
    labels = set(entry.labels.values())
    once = {
        text
        for text in {*texts_used_once(counts, shared)} - labels
        if not marks_a_gap(text) and column.is_unlisted(text)
    }
    kept = [label for label in counts if label not in once]
    n_answers = sum(counts.values())
    if not once or n_answers < MANY_ROWS or len(once) > n_answers * _MOST_WRITTEN_IN:
        return None
    if len(kept) < 2 or all(meaning(label) in _NO_COMMENT or marks_a_gap(label) for label in kept):
        return None
    if suspicion(column.name, {label: counts[label] for label in kept}, column.n_rows, shared):
        return None
    if suspicion(column.name, counts, column.n_rows, shared) != FREE_TEXT:
        wordings = [label for label in kept if isinstance(label, str) and not marks_a_gap(label)]
        once = find_write_ins(once, wordings)
    spellings = set(map(meaning, kept))
    once = {text for text in once if meaning(text) not in spellings}
    if not once:
        return None
    return SettingGuess(
        column.name,
        {"only": in_sorted_order(label for label in counts if label not in once)},
        f"it seems to hold {counted(len(once), 'answer')} in a respondent's own words",
        "List its answers under only in a codebook, which makes any other a gap.",
    )
