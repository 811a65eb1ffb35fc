"""Columns that seem to be no items."""

import re
from collections.abc import Collection, Mapping
from typing import Any

from pgm_hlc.data.suspects import (
    FREE_TEXT,
    IDENTIFIER,
    MEASUREMENT,
    QUANTITY,
    WEIGHTS,
    Counts,
    looks_like_weights,
    numbers_the_rows,
    suspicion,
)
from pgm_hlc.support.options import option

from ..cells import TableCells
from ..codebook import SettingGuess
from ..columns import SourceColumn

# What survey tools record beside the answers, in lower case and without spaces or marks. The first names give the tool
# away. The second could be anyone's, and count only beside one of the first.
_TOOLS = {
    "Qualtrics": (
        "responseid|recordeddate|distributionchannel|userlanguage|durationinseconds|externalreference|"
        "recipient(lastname|firstname|email)|location(lat|long)itude",
        r"startdate|enddate|status|responsetype|ipaddress|progress|finished|externaldatareference|q(recaptcha|relevantid)"
        r"\w*|\w+(firstclick|lastclick|pagesubmit|clickcount)|(q|fl)\d+do\w*",
    ),
    "SurveyMonkey": (
        "collectorid",
        r"respondentid|startdate|enddate|ipaddress|emailaddress|(first|last)name|customdata\d*",
    ),
    "LimeSurvey": (
        "submitdate|lastpage|startlanguage|datesubmitted",
        r"id|responseid|seed|token|startdate|datestamp|datestarted|datelastaction|ipaddr(ess)?|ref(errer)?url|"
        r"(interview|total|group|question)time\w*",
    ),
    "REDCap": (
        r"redcap\w+|recordid",
        r"\w*complete|\w+timestamp|eventname|repeatinstrument|repeatinstance|surveyidentifier|dataaccessgroup",
    ),
    "Google Forms": ("timestamp", "emailaddress|username|(total)?score"),
}
# The names of a design's columns, as in NHANES, NHIS, BRFSS, MEPS and the ESS. "Cluster" has too many other meanings.
_DESIGN = {
    "strata": (
        "stratum",
        "(v|var|sampling|sample)?strat(um|a)(id)?|sdmvstra|pstrat|stratp|ststr|varstr|vstrat|stratid",
    ),
    "clusters": ("primary sampling unit", "(sdmv|p|v|var)?psu(id|p)?"),
}
_OPEN_QUESTION = re.compile(r"(?i:.*(open-ended response|please specify).*|.*\[(other|\w*comment)\]|comments?)|.*_TEXT")
_DATE = re.compile(r"(\d{4}[-/]\d\d?[-/]\d\d?|\d\d?[-/.]\d\d?[-/.]\d{4}|\d\d?/\d\d?/\d\d)([ T,].*)?")
# Fewer dates than this may be the waves of a survey.
_FEWEST_DATES = 8
_STRAY_SHARE = 0.05
# What a column of many different numbers may be taken for
NUMBERS = (MEASUREMENT, QUANTITY, IDENTIFIER)


def tool_columns(names: Collection[str]) -> dict[str, str]:
    """The tool that added each such column."""
    bare = {name: _bare(name) for name in names}
    found: dict[str, str] = {}
    for tool, (telling, others) in _TOOLS.items():
        if any(re.fullmatch(telling, text) for text in bare.values()):
            own = re.compile(f"{telling}|{others}")
            found = {name: tool for name, text in bare.items() if own.fullmatch(text)} | found
    return found


def is_open_question(column: SourceColumn) -> bool:
    return any(_OPEN_QUESTION.fullmatch(text or "") for text in (column.name, column.entry.wording))


def guess_role(
    column: SourceColumn, cells: TableCells, shared: Collection[Any], tools: Mapping[str, str]
) -> SettingGuess | None:
    """Calling a column an item settles any doubt but that it tells who answered. Listing its answers does that."""
    name = column.name
    entry = column.entry
    if not column.counts and not (entry.ticked or entry.split):
        return _left_out(name, "it has only gaps", f"Leave it out with {option('ignore')}.")
    if (entry.ticked or entry.split) and (entry.role or name not in tools):
        return None
    counts = without_stray_texts(column)
    is_labelled = bool(entry.labels) and set(map(str, counts)) <= set(map(str, entry.labels.values()))
    if column.is_numeric:
        kind = IDENTIFIER if not entry.role and numbers_the_rows(name, counts) else None
    else:
        kind = None if is_labelled else suspicion(name, counts, column.n_rows, shared, is_named=bool(entry.role))
    may_be_numeric = kind in NUMBERS and not column.is_numeric and not any(isinstance(each, str) for each in counts)
    hint = f" A measurement takes {option('family', 'gaussian')}, and a count {option('family', 'poisson')}."
    hint = hint if may_be_numeric and not numbers_the_rows(name, counts) else ""
    if entry.role:
        remedy = f"Leave it out, or list its answers under only in a codebook.{hint}"
        return _left_out(name, f"it looks like {kind}", remedy) if kind in (IDENTIFIER, FREE_TEXT) else None

    if design := _guess_design(name, cells):
        return design
    if name in tools:
        kind = f"a record that {tools[name]} keeps of each response"
    elif looks_like_weights(name, counts, cells.texts):
        remedy = f"Pass it as {option('weight')}, or leave it out with {option('ignore')}."
        return SettingGuess(name, {"role": "weight"}, f"it looks like {WEIGHTS}", remedy)
    elif len(counts) >= _FEWEST_DATES and all(_DATE.fullmatch(str(label)) for label in counts):
        kind = "a date"
    elif is_open_question(column) and any(isinstance(label, str) for label in counts):
        kind = FREE_TEXT
    remedy = f"Leave a column out with {option('ignore')}, or name it in {option('columns')} if it is an item.{hint}"
    return _left_out(name, f"it looks like {kind}", remedy) if kind else None


def _guess_design(name: str, cells: TableCells) -> SettingGuess | None:
    """Such a column has few values, so only its name tells it from an item. Of two for one role, neither is chosen."""
    for role, (unit, pattern) in _DESIGN.items():
        if re.fullmatch(pattern, _bare(name)):
            reason = f"it looks like each row's {unit} in a survey's design"
            remedy = f"Pass it as {option(role)}, or leave it out with {option('ignore')}."
            if any(other != name and re.fullmatch(pattern, _bare(other)) for other in cells.names):
                return _left_out(name, reason, remedy)
            return SettingGuess(name, {"role": role}, reason, remedy)
    return None


def _bare(name: str) -> str:
    return re.sub(r"[\W_]", "", name).lower()


def without_stray_texts(column: SourceColumn) -> Counts:
    """Weights and measurements are still such with a slip among their numbers."""
    numbers = {label: n for label, n in column.counts.items() if not isinstance(label, str)}
    n_texts = column.counts.total() - sum(numbers.values())
    return (
        numbers
        if numbers and n_texts <= _STRAY_SHARE * column.counts.total() and not column.entry.labels
        else column.counts
    )


def _left_out(name: str, reason: str, remedy: str) -> SettingGuess:
    return SettingGuess(name, {"role": "left out", "reason": reason}, reason, remedy)
