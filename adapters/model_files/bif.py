"""Trees in the Bayesian Interchange Format, as EAST, BI, HLTA and pgmpy write it.

pgmpy's own reader drops the quotes around names, and so splits those that hold spaces.
"""

import re
import unicodedata
import warnings
from collections.abc import Hashable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import NoReturn

import networkx as nx
import numpy as np
from pgmpy.base import DAG
from pgmpy.factors.discrete import TabularCPD

from pgm_hlc import HLCModel, LatentTreeModel
from pgm_hlc.core.pgmpy_io import read_network
from pgm_hlc.support.arrays import Floats
from pgm_hlc.support.atomic import FilePath, atomic_path
from pgm_hlc.support.limits import MAX_MODEL_BYTES, check_n_entries, check_n_nodes, check_n_states
from pgm_hlc.support.options import option
from pgm_hlc.support.wording import listing

from ..tables.text_files import read_text

# Every alternative reads on to its end and never backs up, so that damage cannot make scanning slow.
_TOKEN = re.compile(
    r"""(?P<comment> //[^\n]* | /\*.*?(?:\*/|\Z) )
      | (?P<name> "[^"\n]*+" | (?: [^\s{}()\[\]|,;"/] | /(?![/*]) )++ )
      | \S""",
    re.DOTALL | re.VERBOSE,
)
_ROUNDING = 1e-9


@dataclass
class _ProbabilityBlock:
    """The numbers of a `probability` block: a row under each state of the parent, or all of them under None."""

    parent: str | None
    rows: dict[str | None, list[float]]

    def has_parent_slowest(self, n_states: int) -> bool:
        """HLTA writes some flat tables near the root in this order, and only their sums show it."""
        numbers = self.rows.get(None, [])
        n_rows = len(numbers) // n_states
        usual = (numbers[row::n_rows] for row in range(n_rows))
        turned = (numbers[row * n_states : (row + 1) * n_states] for row in range(n_rows))
        return not _sum_to_one(usual) and _sum_to_one(turned)


def _sum_to_one(rows: Iterable[list[float]]) -> bool:
    return all(abs(sum(row) - 1) < _ROUNDING for row in rows)


def read_bif(path: FilePath) -> HLCModel:
    """Read a tree with flat tables or a row per parent state. Names and states are text; internal nodes are latent."""
    parser = _Parser(unicodedata.normalize("NFC", read_text(Path(path), MAX_MODEL_BYTES)))
    try:
        parser.read_blocks()
        model = _build_model(parser.states, parser.tables)
    except ValueError as error:
        raise ValueError(f"{path} cannot be read as a tree in BIF. {error}") from None
    if turned := [node for node, table in parser.tables.items() if table.has_parent_slowest(len(parser.states[node]))]:
        warnings.warn(
            f"{path}: the tables for {listing(turned)} sum to 1 only with the parent's state slowest, so they are "
            "read in that order.",
            stacklevel=2,
        )
    return model


def write_bif(model: DAG, path: FilePath) -> None:
    """Write a fitted tree as BI and HLTA do: quoted names, and flat tables with the child's state slowest."""
    check_fits_bif(model)
    schema, tables = read_network(model)
    if unmarked := [node for node, n_children in model.out_degree if bool(n_children) != (node in schema.latents)]:
        raise ValueError(f"In BIF just the internal nodes are latent, unlike {listing(unmarked)}. Save it as .json.")
    names = dict(zip(schema.nodes, quoted(schema.nodes), strict=True))
    blocks = ['network "HLCM" {\n}\n']
    for node, name in names.items():
        states = quoted(schema.states[node])
        blocks.append(f"variable {name} {{\n\ttype discrete[{len(states)}] {{ {' '.join(states)} }};\n}}\n")
    for node, parent in schema.parents.items():
        scope = names[node] if parent is None else f"{names[node]} | {names[parent]}"
        numbers = " ".join(map(repr, schema.tree.table(tables, schema.number[node]).T.ravel().tolist()))
        blocks.append(f"probability ( {scope} ) {{\n\ttable {numbers};\n}}\n")
    with atomic_path(path) as draft:
        draft.write_text("\n".join(blocks), encoding="utf-8")


def check_fits_bif(model: DAG) -> None:
    if isinstance(model, LatentTreeModel) and not isinstance(model, HLCModel):
        keywords = model.declarations.keywords
        raise ValueError(
            f"BIF has one table for each node, so it cannot hold a model with {', '.join(map(option, keywords))}. "
            "Save the model as .json."
        )


def quoted(labels: Iterable[Hashable]) -> list[str]:
    """Raises unless BIF can hold them."""
    texts = list(map(str, labels))
    if unwritable := [text for text in texts if re.search(r'["\n\r\0]', text)]:
        raise ValueError(f"BIF cannot hold the quote or line break in {listing(unwritable)}. Save the model as .json.")
    if len(set(texts)) < len(texts):
        raise ValueError(f"As text, some of {listing(texts)} are the same. Save the model as .json.")
    return [f'"{text}"' for text in texts]


class _Parser:
    def __init__(self, text: str) -> None:
        self.states: dict[str, list[str]] = {}
        self.tables: dict[str, _ProbabilityBlock] = {}
        self._text = text
        self._tokens = (token for token in _TOKEN.finditer(self._text) if not token["comment"])
        self._next = next(self._tokens, None)

    def read_blocks(self) -> None:
        while self._next:
            if self._accept("variable"):
                self._read_variable()
            elif self._accept("probability"):
                self._read_probability()
            elif self._accept("network"):
                self._words()
                self._expect("{")
                self._skip_properties()
                self._expect("}")
            else:
                self._fail_expecting("'network', 'variable' or 'probability'")

    def _read_variable(self) -> None:
        name = self._name()
        if name in self.states:
            self._fail(f"{name!r} is declared twice")
        check_n_nodes(len(self.states) + 1)
        self._expect("{")
        self._skip_properties()
        self._expect("type", "discrete", "[")
        declared = self._name()
        self._expect("]", "{")
        states = self.states[name] = self._list()
        check_n_states(name, len(states))
        if declared != str(len(states)) or len(set(states)) < len(states):
            self._fail(f"{name!r} should have {declared[:20]} different states, but has {listing(states)}")
        self._expect("}", ";")
        self._skip_properties()
        self._expect("}")

    def _read_probability(self) -> None:
        self._expect("(")
        name = self._name()
        parents = self._list() if self._accept("|") else []
        if len(parents) > 1:
            self._fail(f"{name!r} has the parents {listing(parents)}, but in a tree every node has at most one")
        if name in self.tables:
            self._fail(f"{name!r} has two tables")
        table = self.tables[name] = _ProbabilityBlock(parents[0] if parents else None, {})
        self._expect(")", "{")
        self._skip_properties()
        while not self._accept("}"):
            state = None if self._accept("table") else self._parent_state()
            if state in table.rows:
                self._fail(f"the table for {name!r} gives the same row twice")
            table.rows[state] = self._numbers()
            self._skip_properties()

    def _parent_state(self) -> str:
        if not self._accept("("):
            self._fail_expecting("'table', a parent's state in brackets, or '}'")
        state = self._name()
        self._expect(")")
        return state

    def _numbers(self) -> list[float]:
        words = self._list()
        try:
            numbers = list(map(float, words))
        except ValueError:
            self._fail(f"expected probabilities, but found {listing(word[:30] for word in words)}")
        self._expect(";")
        return numbers

    def _skip_properties(self) -> None:
        while self._accept("property"):
            while self._next and self._next[0] != ";":
                self._advance()
            self._expect(";")

    def _list(self) -> list[str]:
        """The Java tools separate items by spaces, and pgmpy by commas."""
        items = self._words()
        while self._accept(","):
            items += self._words()
        return items

    def _name(self) -> str:
        """pgmpy does not quote a name that holds spaces."""
        return " ".join(self._words())

    def _words(self) -> list[str]:
        words = []
        while self._next and self._next["name"]:
            words.append(self._next["name"].strip('"'))
            self._advance()
        if not words:
            self._fail_expecting("a name or a number")
        return words

    def _expect(self, *tokens: str) -> None:
        for token in tokens:
            if not self._accept(token):
                self._fail_expecting(repr(token))

    def _accept(self, token: str) -> bool:
        found = self._next is not None and self._next[0] == token
        if found:
            self._advance()
        return found

    def _advance(self) -> None:
        self._next = next(self._tokens, None)

    def _fail_expecting(self, wanted: str) -> NoReturn:
        self._fail(f"expected {wanted}, but found {repr(self._next[0][:80]) if self._next else 'the end of the file'}")

    def _fail(self, reason: str) -> NoReturn:
        line = self._text.count("\n", 0, self._next.start() if self._next else None) + 1
        raise ValueError(f"Line {line}: {reason}.")


def _build_model(states: dict[str, list[str]], tables: dict[str, _ProbabilityBlock]) -> HLCModel:
    graph: nx.DiGraph[str] = nx.DiGraph()
    graph.add_nodes_from([*states, *tables])
    graph.add_edges_from((table.parent, node) for node, table in tables.items() if table.parent is not None)
    if incomplete := [node for node in graph if node not in states or node not in tables]:
        raise ValueError(f"A 'variable' or 'probability' block is missing for {listing(incomplete)}.")
    check_n_entries(sum(len(row) for table in tables.values() for row in table.rows.values()))
    model = HLCModel(graph)
    model.add_cpds(*(_as_cpd(node, tables[node], states) for node in graph))
    read_network(model)  # Raises unless the numbers are probabilities.
    return model


def _as_cpd(node: str, table: _ProbabilityBlock, states: dict[str, list[str]]) -> TabularCPD:
    parents = [] if table.parent is None else [table.parent]
    cards = [len(states[parent]) for parent in parents]
    names = {name: states[name] for name in (node, *parents)}
    return TabularCPD(node, len(states[node]), _matrix(node, table, states).T, parents, cards, names)


def _matrix(node: str, table: _ProbabilityBlock, states: dict[str, list[str]]) -> Floats:
    """The table as a (parent state, state) matrix."""
    given: list[str | None] = [None] if table.parent is None else [*states[table.parent]]
    n_states = len(states[node])
    rows = table.rows
    if rows.keys() == {None} and len(rows[None]) == n_states * len(given):
        return np.reshape(rows[None], (len(given), n_states), order="C" if table.has_parent_slowest(n_states) else "F")
    if rows.keys() == set(given) and all(len(row) == n_states for row in rows.values()):
        return np.array([rows[state] for state in given])
    where = "" if table.parent is None else f" for each of {listing(given)}"
    raise ValueError(f"The table for {node!r} must hold {n_states} probabilities{where}.")
