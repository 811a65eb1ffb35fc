"""Covariates as right-hand-side formulas, and their design matrices."""

import math
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import product
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from ..support.arrays import Floats
from ..support.limits import MAX_CELLS
from ..support.wording import listing
from .formula_syntax import MOST_COLUMNS, Factor, Parsed, Step, columns_in, parse
from .formula_values import MOST_CATEGORIES, Evaluator, Levels, Moments, complete_rows, constant_error
from .json_labels import label_from_json, label_to_json

_COLLINEAR = 1e-7  # of a term's spread
_ROUNDING = 1e-15  # of its size
_FIELDS = ("formula", "names", "levels", "moments", "centre", "whitening")

_Product = tuple[tuple[int, int], ...]  # a column of the matrix: its factors, each with a place in that factor's block


def as_formula(covariates: str | Iterable[Hashable]) -> str:
    """A checked formula, from a formula or from column names."""
    if not isinstance(covariates, Iterable):
        raise ValueError(f"Covariates must be a formula or a list of columns, not {covariates!r}.")
    if not isinstance(covariates, str):
        covariates = " + ".join(f"Q({name!r})" if "`" in name else f"`{name}`" for name in map(str, covariates))
    parse(covariates)
    return covariates


def columns_of(formula: str) -> list[str]:
    """The data's columns that `formula` reads."""
    return list(parse(formula).columns)


def columns_among(formula: str, columns: Iterable[Hashable]) -> list[Hashable]:
    """The same by the names that they have in `columns`, which a formula spells as text."""
    by_text = {str(name): name for name in columns}
    return [by_text.get(name, name) for name in parse(formula).columns]


class _Layout(NamedTuple):
    names: list[str]
    terms: dict[str, list[int]]
    products: list[_Product]


@dataclass(frozen=True, eq=False)
class Design:
    """A formula with all that it learnt from the fitted rows, so that it treats later rows alike.

    Attributes
    ----------
    formula
        As it was given.
    names
        One for each column of the matrix, which has no intercept.
    terms
        Each term of the formula, and its columns.
    centre
        The columns' weighted means in the fitted rows.
    whitening
        `(matrix - centre) @ whitening` has the identity as its weighted covariance in the fitted rows.
    """

    formula: str
    names: list[str]
    terms: dict[str, list[int]]
    centre: Floats
    whitening: Floats
    _products: list[_Product]
    _levels: list[Levels]
    _moments: Moments

    @classmethod
    def fit(cls, formula: str, frame: pd.DataFrame, weights: Floats) -> Self:
        """Learn from the rows with no gap in the formula's columns. `weights` has an entry for every row."""
        parsed = parse(formula)
        columns, is_complete = complete_rows(frame, parsed.columns)
        weights = np.asarray(weights, dtype=np.float64)[is_complete]
        if not weights.any():
            raise ValueError(
                f"No row has a value for all of the covariates {listing(parsed.columns)}. Use fewer of them."
            )
        shares = weights / weights.sum()
        evaluator = Evaluator(columns, {}, shares)
        with np.errstate(all="ignore"):  # The evaluator reports what is not finite.
            levels = [evaluator.find_levels(factor) for factor in parsed.factors]
        names, terms, products = _lay_out(parsed, levels)
        centre, whitening = find_whitening(_multiply(parsed, evaluator, levels, names, products).T, weights, names)
        return cls(formula, names, terms, centre, whitening, products, levels, evaluator.moments)

    def matrix(self, frame: pd.DataFrame) -> Floats:
        """(row, column), in natural units. A row with a gap in any of the formula's columns is NaN throughout."""
        parsed = parse(self.formula)
        columns, is_complete = complete_rows(frame, parsed.columns)
        matrix = np.full((len(frame), len(self.names)), np.nan)
        if is_complete.any():
            evaluator = Evaluator(columns, self._moments)
            matrix[is_complete] = _multiply(parsed, evaluator, self._levels, self.names, self._products).T
        return matrix

    @property
    def categories(self) -> dict[str, list[Any]]:
        """The labels of each column that enters as categories."""
        steps = (factor.step for factor in parse(self.formula).factors)
        return {
            columns_in(step)[0]: levels
            for step, levels in zip(steps, self._levels, strict=True)
            if levels is not None and step.operation == "column"
        }

    def whitened(self, frame: pd.DataFrame) -> Floats:
        """(column, row), centred and whitened."""
        return np.ascontiguousarray(self.whitening.T @ (self.matrix(frame) - self.centre).T)

    def refined(self, moments_of: Callable[[Callable[[pd.DataFrame], Floats]], tuple[Floats, Floats]]) -> Self:
        """From a design that saw some of the rows, that of them all.

        `moments_of` gives the mean and the covariance, over all rows, of a function with (column, row) values.
        """
        design = self
        inner_first = sorted(_standardising(parse(self.formula)).values(), key=lambda step: len(step.text))
        for step in inner_first:
            [shift], [[variance]] = moments_of(partial(design._evaluate, step))
            mean, spread = self._moments[step.text]
            exact = float(mean + spread * shift), spread * math.sqrt(variance) if step.operation == "scale" else 1.0
            design = replace(design, _moments=design._moments | {step.text: exact})
        shifts, covariance = moments_of(design.whitened)
        whitening = np.triu(self.whitening @ np.linalg.inv(np.linalg.cholesky(covariance)).T)
        return replace(design, centre=self.centre + np.linalg.solve(self.whitening.T, shifts), whitening=whitening)

    def _evaluate(self, step: Step, frame: pd.DataFrame) -> Floats:
        return Evaluator(complete_rows(frame, parse(self.formula).columns)[0], self._moments).numbers(step)[None]

    def to_json(self) -> dict[str, Any]:
        return {
            "formula": self.formula,
            "names": list(self.names),
            "levels": [None if labels is None else list(map(label_to_json, labels)) for labels in self._levels],
            "moments": {text: list(pair) for text, pair in self._moments.items()},
            "centre": self.centre.tolist(),
            "whitening": self.whitening.tolist(),
        }

    @classmethod
    def from_json(cls, record: Any) -> Self:
        """Raise ValueError, TypeError or KeyError if the record is damaged."""
        if not isinstance(record, dict) or record.keys() != set(_FIELDS) or not isinstance(record["formula"], str):
            raise ValueError(f"a design must have just the fields {listing(_FIELDS)}, with the formula as text")
        parsed = parse(record["formula"])
        if len(record["levels"]) != len(parsed.factors):
            raise ValueError("a design must have levels for each factor of its formula")
        levels = list(map(_read_levels, parsed.factors, record["levels"]))
        names, terms, products = _lay_out(parsed, levels)
        if record["names"] != names:
            raise ValueError(f"a design's names must be those of its formula, {listing(names)}")
        centre = _read_numbers(record["centre"], (len(names),), "centre")
        whitening = _read_numbers(record["whitening"], (len(names), len(names)), "whitening")
        if np.tril(whitening, -1).any() or not whitening.diagonal().all():
            raise ValueError("a design's whitening must be upper triangular and invertible")
        moments = _read_moments(parsed, record["moments"])
        return cls(record["formula"], names, terms, centre, whitening, products, levels, moments)


def find_whitening(matrix: Floats, weights: Floats, names: list[str]) -> tuple[Floats, Floats]:
    """The columns' means, and the combinations of the centred columns that are uncorrelated and of unit size."""
    shares = weights / weights.sum()
    # Centring keeps a large offset, as in a timestamp, from passing for a copy of the intercept.
    centre = shares @ matrix
    scaled = (matrix - centre) * np.sqrt(shares)[:, None]
    # Rows of zeros keep the triangle square when there are more terms than rows.
    if len(scaled) < len(names):
        scaled = np.pad(scaled, ((0, len(names)), (0, 0)))
    triangle = np.asarray(np.linalg.qr(scaled, mode="r"))
    noise = _COLLINEAR * np.hypot.reduce(triangle, axis=0) + _ROUNDING * abs(centre)
    for name, column, own, floor in zip(names, matrix.T, abs(triangle.diagonal()), noise, strict=True):
        if np.ptp(column[shares > 0]) <= _ROUNDING * abs(column).max():
            raise constant_error(name)
        if own <= floor:
            raise ValueError(f"The covariates are collinear: {name!r} follows from the terms before it. Leave one out.")
    return centre, np.triu(np.linalg.inv(triangle))


def _multiply(
    parsed: Parsed, evaluator: Evaluator, levels: list[Levels], names: list[str], products: list[_Product]
) -> Floats:
    """(column, row)"""
    if (n_cells := len(names) * len(evaluator.rows)) > MAX_CELLS:
        raise ValueError(f"The covariates' matrix would have {n_cells:,} cells, and the limit is {MAX_CELLS:,}.")
    matrix = np.ones((len(names), len(evaluator.rows)))
    with np.errstate(all="ignore"):
        blocks = list(map(evaluator.block, parsed.factors, levels))
        for column, name, parts in zip(matrix, names, products, strict=True):
            for factor, place in parts:
                column *= blocks[factor][place]
            read = [source for factor, _ in parts for source in columns_in(parsed.factors[factor].step)]
            evaluator.check_finite(column, name, read)
    return matrix


def _lay_out(parsed: Parsed, levels: list[Levels]) -> _Layout:
    labels = list(map(_block_names, parsed.factors, levels))
    codings = _code_contrasts(parsed.terms, tuple(found is not None for found in levels))
    products: list[_Product] = []
    terms: dict[str, list[int]] = {}
    for term, pieces in zip(parsed.terms, codings, strict=True):
        start = len(products)
        for piece in pieces:
            places = [[(factor, place) for place in range(first, len(labels[factor]))] for factor, first in piece]
            if len(products) + math.prod(map(len, places)) > MOST_COLUMNS:
                raise ValueError(f"The formula gives more than {MOST_COLUMNS:,} columns. Use fewer interactions.")
            # The first factor varies fastest, as in R.
            products += [parts[::-1] for parts in product(*places[::-1])]
        if (text := ":".join(parsed.factors[factor].text for factor in term)) in terms:
            raise ValueError(f"The formula has the term {text!r} twice. Leave one out.")
        terms[text] = list(range(start, len(products)))
    return _Layout([":".join(labels[factor][place] for factor, place in parts) for parts in products], terms, products)


def _block_names(factor: Factor, levels: Levels) -> list[str]:
    if levels is not None:
        return [f"{factor.step.text}[{level}]" for level in levels]
    return [f"{factor.text}[{power + 1}]" for power in range(factor.degree)] if factor.degree else [factor.text]


@lru_cache(maxsize=64)
def _code_contrasts(terms: tuple[tuple[int, ...], ...], is_categorical: tuple[bool, ...]) -> list[list[_Product]]:
    """For each term, the products of factors that it adds, with the first level that each factor keeps."""
    if all(len(term) == 1 for term in terms):
        return [[((factor, int(is_categorical[factor])),)] for (factor,) in terms]
    from formulaic import model_matrix

    # formulaic runs what it is given, so it sees only stand-ins for the factors.
    stand_ins = {f"x{place}": pd.Categorical([0, 1]) if kind else [0, 1] for place, kind in enumerate(is_categorical)}
    formula = " + ".join(":".join(f"x{factor}" for factor in term) for term in terms)
    spec: Any = model_matrix(formula, pd.DataFrame(stand_ins), context={}, output="numpy").model_spec
    return [
        [tuple((int(part.factor.expr[1:]), int(part.reduced)) for part in piece.factors) for piece in term.scoped_terms]
        for term in spec.structure[1:]
    ]


def _read_levels(factor: Factor, stored: Any) -> Levels:
    is_label = factor.is_categorical or factor.step.is_comparison
    if stored is None and not is_label:
        return None
    if isinstance(stored, list) and (is_label or factor.step.operation == "column"):
        levels = [label_from_json(label) for label in stored]
        if 2 <= len(set(levels)) == len(levels) <= MOST_CATEGORIES and factor.reference in (None, levels[0]):
            return levels
    raise ValueError(f"a design's levels do not suit {factor.text!r}")


def _standardising(parsed: Parsed) -> dict[str, Step]:
    """The steps that centre or scale, by their text."""
    steps: list[Step] = [factor.step for factor in parsed.factors]
    for step in steps:
        steps.extend(step.operands)
    return {step.text: step for step in steps if step.operation in ("center", "scale")}


def _read_moments(parsed: Parsed, stored: Any) -> Moments:
    if not isinstance(stored, dict) or stored.keys() != _standardising(parsed).keys():
        raise ValueError("a design must have moments for just the terms that it centres or scales")
    moments = {text: tuple(_read_numbers(pair, (2,), "moments").tolist()) for text, pair in stored.items()}
    if any(spread <= 0 for _, spread in moments.values()):
        raise ValueError("a design's scales must be positive")
    return moments


def _read_numbers(stored: Any, shape: tuple[int, ...], what: str) -> Floats:
    numbers = np.array(stored)
    if numbers.dtype.kind not in "if" or numbers.shape != shape or not np.isfinite(numbers).all():
        raise ValueError(f"a design's {what} must be finite numbers in the shape {shape}")
    return numbers.astype(np.float64)
