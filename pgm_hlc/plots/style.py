"""The look that all figures share."""

from collections.abc import Iterable, Iterator, Sequence
from io import BytesIO
from typing import Any, TypeVar
from unicodedata import east_asian_width

from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.axis import Axis
from matplotlib.category import StrCategoryFormatter
from matplotlib.figure import Figure
from matplotlib.font_manager import get_font_names
from matplotlib.lines import Line2D
from matplotlib.text import Text
from matplotlib.ticker import FixedFormatter, FuncFormatter

from ..support.atomic import FilePath, atomic_path

Drawn = TypeVar("Drawn", bound=Artist)

# Okabe and Ito's palette, which colour-blind readers can tell apart. Dashes do the same in grey print.
COLOURS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#000000")
_DASHES = ("solid", "dashed", "dotted", "dashdot")
_MARKERS = "os^DvPX<>*ph"
NODE_BOX = {"boxstyle": "round,pad=0.25", "facecolor": "white", "edgecolor": COLOURS[0]}
LABEL_BOX = {"boxstyle": "round,pad=0.15", "facecolor": "white", "edgecolor": "none", "alpha": 0.85}
# For letters that the default font lacks. The last comes with matplotlib, and has a placeholder for every letter.
# It has no bold face, and asking for one is logged, so users' text is never bold.
_FALLBACK_FONTS = (
    *("Noto Sans CJK JP", "Noto Sans Devanagari", "Noto Sans Thai"),  # Linux
    *("Arial Unicode MS", "Hiragino Sans"),  # macOS
    *("Microsoft YaHei", "Malgun Gothic", "Nirmala UI", "Leelawadee UI"),  # Windows
    "Last Resort High-Efficiency",
)
# These repeat the labels that they were given. All other formatters write numbers.
_LABEL_FORMATTERS = (FixedFormatter, FuncFormatter, StrCategoryFormatter)


class NotebookFigure(Figure):
    """Jupyter shows a plain `Figure` only after pyplot has made one."""

    def _repr_png_(self) -> bytes:
        image = BytesIO()
        self.savefig(image, format="png")
        return image.getvalue()


def new_figure(width: float, height: float) -> Figure:
    """An empty figure, of a size in inches."""
    return NotebookFigure(figsize=(width, height), dpi=100, layout="constrained")


def canvas(ax: Axes | None, width: float, height: float) -> Axes:
    """The user's axes, or else those of a new figure of this size."""
    if ax is not None and not isinstance(ax, Axes):
        raise TypeError(f"ax must be one matplotlib Axes, not {type(ax).__name__}.")
    return new_figure(width, height).add_subplot() if ax is None else ax


def finished(axes: Axes) -> Figure:
    """Its figure. Other axes there may be the user's, and keep their formulas."""
    return with_literal_text(axes).figure.figure


def with_literal_text(artist: Drawn) -> Drawn:
    """Have its names and labels drawn as they are spelled, in any script, and never read as a formula."""
    installed = set(get_font_names())
    fallbacks = [font for font in _FALLBACK_FONTS if font in installed]
    for text in set(artist.findobj(Text)) - set(_axis_numbers(artist)):
        text.set_parse_math(False)
        text.set_usetex(False)
        text.set_fontfamily([*text.get_fontfamily(), *fallbacks])
    return artist


def _axis_numbers(artist: Artist) -> Iterator[Text]:
    """Yield the numbers along its axes, which matplotlib writes as formulas on a log scale and under some styles."""
    for axis in artist.findobj(Axis):
        yield axis.get_offset_text()
        major = axis.get_major_formatter(), axis.get_major_ticks()
        minor = axis.get_minor_formatter(), axis.get_minor_ticks()
        for formatter, ticks in major, minor:
            if not isinstance(formatter, _LABEL_FORMATTERS):
                yield from (label for tick in ticks for label in (tick.label1, tick.label2))


def inches_for(labels: Iterable[str]) -> float:
    """Roughly the width of the longest label in small type. East Asian letters are twice as wide as others."""
    return 0.075 * max((sum(1 + (east_asian_width(letter) in "WF") for letter in text) for text in labels), default=0)


def line_style(number: int) -> dict[str, Any]:
    """The arguments that draw the curve with this number."""
    return {"color": COLOURS[number % len(COLOURS)], "linestyle": _DASHES[number % len(_DASHES)], "linewidth": 1.6}


def class_style(number: int) -> dict[str, Any]:
    """Those for a class, which has a marker of its own too."""
    face = {"markerfacecolor": "white"} if number % 2 else {}
    return line_style(number) | {"marker": _MARKERS[number % len(_MARKERS)], "markersize": 5.5} | face


def tidy(axes: Axes) -> Axes:
    axes.spines[["top", "right"]].set_visible(False)
    axes.grid(color="0.92")
    axes.set_axisbelow(True)
    axes.tick_params(labelsize="small")
    return axes


def panels(n_rows: int, n_columns: int, size: tuple[float, float], share_y: bool = True) -> tuple[Figure, list[Axes]]:
    """A figure and its axes, row by row. Each is `size` inches."""
    figure = new_figure(n_columns * size[0], n_rows * size[1])
    figure.subplots(n_rows, n_columns, sharey=share_y)
    return figure, list(map(tidy, figure.axes))


def panels_or_first(
    ax: Axes | None, n_rows: int, n_columns: int, size: tuple[float, float], share_y: bool = True
) -> list[Axes]:
    """The user's axes for the first panel alone, or else all those of a new figure."""
    return panels(n_rows, n_columns, size, share_y)[1] if ax is None else [tidy(canvas(ax, *size))]


def add_legend(axes: Axes, is_users: bool = False) -> None:
    """An entry for each of its curves: above all panels or, if the figure is the user's, inside the axes."""
    curves = axes.lines  # matplotlib's own choice would drop a name that starts with an underscore
    labels = [str(curve.get_label()) for curve in curves]
    if is_users:
        with_literal_text(axes.legend(curves, labels, frameon=False, fontsize="small"))
    else:
        with_literal_text(
            axes.figure.legend(curves, labels, loc="outside upper center", ncols=len(labels), frameon=False)
        )


def add_class_legend(axes: Axes, lines: Sequence[Line2D], labels: Sequence[str]) -> None:
    """To the right of the axes."""
    settings: dict[str, Any] = {"fontsize": "small", "title_fontsize": "small", "frameon": False, "handlelength": 3}
    legend = axes.legend(lines, [""] * len(lines), title="Class", loc="upper left", bbox_to_anchor=(1, 1), **settings)
    for text, label in zip(legend.texts, labels, strict=False):  # Passed above, "_name" would hide its entry.
        text.set_text(label)


def save(figure: Figure, path: FilePath) -> None:
    with atomic_path(path) as draft:
        figure.savefig(draft)
