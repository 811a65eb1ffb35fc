"""Table files, by their extension."""

from collections.abc import Callable
from pathlib import Path

from pgm_hlc.support.options import option

from ..cells import TableCells
from ..codebook import Layout
from ..text_files import extension
from .delimited import read_delimited
from .labelled import read_r, read_sas, read_spss, read_stata
from .typed_tables import read_arff, read_parquet
from .weighted_patterns import read_patterns
from .workbooks import read_workbook

Reader = Callable[[Path, Layout], TableCells]

_ROWS = ("header_rows", "skip_rows", "empty_rows")
_TEXT = (*_ROWS, "separator", "encoding", "decimal")
# Each reader, and the settings that apply to it
_READERS: dict[str, tuple[Reader, tuple[str, ...]]] = {
    **dict.fromkeys([".xlsx", ".xlsm", ".xlsb", ".xls", ".ods"], (read_workbook, (*_ROWS, "sheet"))),
    **dict.fromkeys([".parquet", ".pq"], (read_parquet, ())),
    **dict.fromkeys([".sav", ".zsav"], (read_spss, ("encoding",))),
    ".por": (read_spss, ()),
    ".dta": (read_stata, ("encoding",)),
    **dict.fromkeys([".sas7bdat", ".xpt"], (read_sas, ("encoding",))),
    **dict.fromkeys([".rds", ".rda", ".rdata"], (read_r, ("sheet", "encoding"))),
    **dict.fromkeys([".data", ".hlcm"], (read_patterns, ("encoding",))),
    ".arff": (read_arff, ("encoding",)),
}
_NOT_READ = {
    "an archive, to be unpacked first": ".zip .7z .rar .tar .tgz .bz2 .xz .zst",
    "a document": ".pdf .doc .docx .odt .rtf .htm .html",
    "JSON": ".json .jsonl .ndjson",
    "XML": ".xml",
    "a database": ".db .sqlite .sqlite3 .mdb .accdb .dbf .duckdb",
    "Arrow or ORC": ".feather .arrow .orc",
    "a Python object": ".pkl .pickle .npy .npz",
    "HDF5 or MATLAB": ".h5 .hdf5 .mat",
    "Apple's Numbers": ".numbers",
    "JMP, Minitab, jamovi or JASP": ".jmp .mtw .mpj .mpx .omv .jasp",
    "a program's script, output or catalogue": ".sps .spv .do .sas .sas7bcat .r .inp .qsf .lss .lsa .toml",
}


def read_cells(path: Path, layout: Layout) -> TableCells:
    """A file of any format as text, so that one set of rules makes the labels."""
    for kind, extensions in _NOT_READ.items():
        if extension(path) in extensions.split():
            raise ValueError(
                f"{path} is {kind}: a format that pgm-hlc does not read. Export the table as CSV, or as one of "
                f"{', '.join(_READERS)}."
            )
    return _READERS.get(extension(path), (read_delimited,))[0](path, layout)


def refuse_options(source: Path | str, options: Layout) -> None:
    """Raise if a user gave an option that the file has no use for. Text stands for a table that is in no file."""
    usable = _READERS.get(extension(source), (None, _TEXT))[1] if isinstance(source, Path) else ()
    for name in options.stated().keys() - {*usable, "missing", "not_missing"}:
        raise ValueError(f"{option(name)} does not apply to the format of {source}. Leave it out.")
