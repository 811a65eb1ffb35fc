"""Sizes far above real use, past which an input is refused before it can fill the memory. See docs/files.md."""

from collections.abc import Hashable
from pathlib import Path

MAX_GROUPS = 200
MAX_JOINT_ANSWERS = 2_000  # the combinations of some dependent items' answers
MAX_WAVES = 100  # of a growth curve
MAX_DEGREE = 6
MAX_COUPLED_COEFFICIENTS = 2_000  # that one step of a Gaussian or a regression solves for together
MAX_ORDINAL_ANSWERS = 200  # in the tree search, where each step is cubic in them
MAX_STATES = 10_000
MAX_NODES = 100_000
MAX_ENTRIES = 10_000_000
MAX_MODEL_BYTES = 256_000_000
MAX_NESTING = 32
MAX_TABLE_BYTES = 1_000_000_000
MAX_CELLS = 500_000_000
MAX_CLASS_COUNTS = 100
# For the saturated model of data with gaps: the full table, and the ways to fill in the distinct rows.
MAX_SATURATED_CELLS = 10_000
MAX_SATURATED_COMPLETIONS = 500_000
MAX_JACKKNIFE_UNITS = 10_000
# Each of these is the side of several dense matrices, of 800 MB apiece at the limit.
MAX_DENSE_PARAMETERS = 10_000
MAX_COLUMN_STATES = 10_000
# For errors without those matrices: the sum of the squared sizes of the distributions.
MAX_PAIRS_OF_ENTRIES = 20_000_000


def check_limit(subject: object, count: int, unit: str, limit: int, remedy: str) -> None:
    if count > limit:
        raise ValueError(f"{subject} has {count:,} {unit}, and the limit is {limit:,}. {remedy}")


def check_n_states(node: Hashable, n_states: int) -> None:
    check_limit(f"Node {node!r}", n_states, "states", MAX_STATES, "Group them into fewer categories.")


def check_n_nodes(n_nodes: int) -> None:
    check_limit("The tree", n_nodes, "nodes", MAX_NODES, "Model fewer columns.")


def check_n_entries(n_entries: int) -> None:
    check_limit("The model", n_entries, "entries in its tables", MAX_ENTRIES, "Use fewer states or columns.")


def check_n_column_states(n_states: int) -> None:
    """For work on the tables of all pairs of columns."""
    check_limit(
        "The data", n_states, "states in all its columns", MAX_COLUMN_STATES, "Leave some out, or group their values."
    )


def check_model_file(path: Path) -> None:
    check_limit(path, path.stat().st_size, "bytes", MAX_MODEL_BYTES, "Check that it is a model file.")


def check_n_cells(path: Path, n_rows: int, n_columns: int) -> None:
    check_limit(path, n_rows * n_columns, "cells", MAX_CELLS, "Save only the rows and columns that you need.")
