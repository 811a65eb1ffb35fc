"""Numbers in text files whose decimal mark may be a comma."""

import re
from collections.abc import Collection
from typing import Literal

from pgm_hlc.support.options import option

DecimalMark = Literal[".", ","]

_NUMBERS = {
    ".": re.compile(r"[+-]?([1-9]\d{0,2}(,\d{3})+|\d+)(\.\d+)?([eE][+-]\d{1,2})?"),
    ",": re.compile(r"[+-]?([1-9]\d{0,2}(\.\d{3})+|\d+)(,\d+)?([eE][+-]\d{1,2})?"),
}
_RESPELLINGS = {".": str.maketrans("", "", ","), ",": str.maketrans(",", ".", ".")}
_SPACED = re.compile(r"[+-]?[1-9]\d{0,2}( \d{3})+([.,]\d+)?")
_LIST = re.compile(r"\d+(,\d+){2,}")


class UnclearMarkError(ValueError):
    """A column does not show its decimal mark."""

    def __init__(self, name: str, doubt: str) -> None:
        self.reason = f"it holds {doubt}"
        self.remedy = f"Name the file's decimal mark with {option('decimal', '.')} or {option('decimal', ',')}"
        super().__init__(f"Column {name!r} holds {doubt}. {self.remedy}")


def with_decimal_points(name: str, texts: Collection[str], mark: DecimalMark | None) -> dict[str, str]:
    """The numbers among a column's `texts` that have a point or a comma, as Python spells them.

    Without a `mark`, the column must show which it uses.
    """
    marked = [text for text in texts if "," in text or "." in text]
    numbers = {each: list(filter(pattern.fullmatch, marked)) for each, pattern in _NUMBERS.items()}
    if mark is None:
        either = {*numbers["."], *numbers[","]}
        if not either or any(_LIST.fullmatch(text) and text not in either for text in marked):
            return {}  # Beside a list of answers such as 1,2,3, the cell 1,2 is a list too.
        mark = _shown_mark(name, texts, numbers["."], numbers[","])
    return {text: text.translate(_RESPELLINGS[mark]) for text in numbers[mark]}


def without_spaced_thousands(text: str) -> str:
    return text.replace(" ", "") if " " in text and _SPACED.fullmatch(text) else text


def _shown_mark(name: str, texts: Collection[str], with_point: list[str], with_comma: list[str]) -> DecimalMark:
    only_point = sorted({*with_point} - {*with_comma})
    only_comma = sorted({*with_comma} - {*with_point})
    if only_point and only_comma:
        doubt = f"{only_comma[0]!r} and {only_point[0]!r}, so its decimal mark is unclear"
    elif not (only_point or only_comma):
        doubt = f"{with_point[0]!r}, whose mark may set off decimals or thousands"
    elif "0" in texts and (pairs := [text for text in only_comma if text.endswith(",0") and text[:-2] in texts]):
        doubt = f"{pairs[0]!r}, which may be the number {pairs[0][:-2]} or two answers"
    else:
        return "." if only_point else ","
    raise UnclearMarkError(name, doubt)
