"""The folder in which a study keeps its finished pieces."""

import json
from collections.abc import Iterable
from dataclasses import asdict
from pathlib import Path

import pandas as pd

from ..support.atomic import FilePath, atomic_path
from .design import Design


class StudyFolder:
    """Opening a folder claims it for one design. A piece is there whole or not at all."""

    def __init__(self, path: FilePath, design: Design) -> None:
        self.path = Path(path)
        if self.path.exists() and not self.path.is_dir():
            raise ValueError(f"{self.path} is a file. Name a folder for the study.")
        self.path.mkdir(parents=True, exist_ok=True)
        self._claim(json.dumps(asdict(design)))
        (self.path / "pieces").mkdir(exist_ok=True)

    def has_piece(self, name: str) -> bool:
        return self._piece(name).exists()

    def write_piece(self, name: str, runs: pd.DataFrame) -> None:
        _write_table(runs, self._piece(name))

    def read_pieces(self, names: Iterable[str]) -> pd.DataFrame:
        pieces = [pd.read_csv(self._piece(name)) for name in names]
        return pd.concat(pieces, ignore_index=True)

    def write_runs(self, runs: pd.DataFrame) -> None:
        _write_table(runs, self.path / "runs.csv")

    def _piece(self, name: str) -> Path:
        return self.path / "pieces" / f"{name}.csv"

    def _claim(self, settings: str) -> None:
        record = self.path / "design.json"
        if record.exists():
            theirs = record.read_text("utf-8", errors="replace").strip()
            if theirs != settings:
                raise ValueError(
                    f"{self.path} holds a study with other settings: {theirs}, not {settings}. "
                    "Resume it with its own settings, or name another folder."
                )
        elif any(self.path.glob("[!.]*")):  # a kill can leave a hidden draft behind
            raise ValueError(f"{self.path} holds files that are not a study's. Name a new or empty folder.")
        else:
            with atomic_path(record) as draft:
                draft.write_text(f"{settings}\n", "utf-8")


def _write_table(table: pd.DataFrame, path: Path) -> None:
    with atomic_path(path) as draft:
        table.to_csv(draft, index=False)
