"""Covariates as right-hand-side formulas, and their design matrices."""

import math
from collections.abc import Callable, Hashable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from itertools import product
from types import MappingProxyType
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd

from ..support.arrays import Floats
from ..support.limits import MAX_CELLS
from ..support.wording import listing
from .formula_syntax import MOST_COLUMNS, Expression, Factor, ParsedFormula, columns_in, parse, refuse_idle_operators
from .formula_values import MOST_CATEGORIES, Evaluator, Levels, Moments, Polynomials, complete_rows
from .json_labels import label_from_json, label_to_json
from .whitening import Fences, find_whitening

_FIELDS = ("formula", "names", "levels", "moments", "centre", "whitening")

# Takes a function that gives weighted sums over some rows, and returns them for all rows, divided by the total weight.
Average = Callable[[Callable[[pd.DataFrame, Floats], Floats]], Floats]
_TRANSLATION_ERROR = 1e-6  # of a whitened covariate

FactorLevels = Mapping[str, Levels]
NO_LEVELS: FactorLevels = MappingProxyType({})

_ValuesOf = Callable[[pd.DataFrame], Floats]  # gives (column, row)
_Product = tuple[tuple[int, int], ...]  # a column of the matrix: its factors, each with a place in that factor's block


def as_formula(covariates: str | Iterable[Hashable]) -> str:
    """Return a checked formula, from a formula or from column names."""
    if not isinstance(covariates, Iterable):
        raise ValueError(f"Covariates must be a formula or a list of columns, not {covariates!r}.")
    if not isinstance(covariates, str):
        covariates = " + ".join(f"Q({name!r})" if "`" in name else f"`{name}`" for name in map(str, covariates))
    parse(covariates)
    return covariates


def columns_of(formula: str) -> list[str]:
    """Return the data's columns that `formula` reads."""
    return list(parse(formula).columns)


def computed_columns(formula: str) -> set[str]:
    """Return the columns that `formula` computes with, which need numbers even where they could be categories."""
    expressions = (factor.expression for factor in parse(formula).factors)
    return {name for each in expressions for name in columns_in(each) if name != each.text}


def columns_among(formula: str, columns: Iterable[Hashable]) -> list[Hashable]:
    """Return those columns by the names that they have in `columns`, which a formula spells as text."""
    by_text = {str(name): name for name in columns}
    return [by_text.get(name, name) for name in parse(formula).columns]


class _MatrixColumns(NamedTuple):
    names: list[str]
    terms: dict[str, list[int]]
    products: list[_Product]


@dataclass(frozen=True, eq=False)
class Covariates:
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
        The columns' weighted means in the fitted rows, without any wild values that would dominate them.
    whitening
        `(matrix - centre) @ whitening` has the identity as its weighted second moments in the fitted rows.
    """

    formula: str
    names: list[str]
    terms: dict[str, list[int]]
    centre: Floats
    whitening: Floats
    _products: list[_Product]
    _levels: list[Levels]
    _moments: Moments
    _polynomials: Polynomials

    @classmethod
    def fit(cls, formula: str, frame: pd.DataFrame, weights: Floats, earlier: FactorLevels = NO_LEVELS) -> Self:
        """Learn from the rows with no gap in the formula's columns.

        `weights` has an entry for every row. `earlier` is from `levels_of` an earlier fit.
        """
        parsed = parse(formula)
        refuse_idle_operators(formula)
        columns, is_complete = complete_rows(frame, parsed.columns)
        weights = np.asarray(weights, dtype=np.float64)[is_complete]
        if not weights.any():
            raise ValueError(
                f"No row has a value for all of the covariates {listing(parsed.columns)}. Use fewer of them."
            )
        evaluator = Evaluator(columns, {}, {}, weights)
        with np.errstate(all="ignore"):  # The evaluator reports what is not finite.
            levels = [evaluator.find_levels(factor, _recall(factor, earlier)) for factor in parsed.factors]
        names, terms, products = _lay_out(parsed, levels)
        matrix = _multiply(parsed, evaluator, levels, names, products).T
        means, whitening = find_whitening(matrix, weights, names)
        fences = Fences.around(matrix, weights)
        centre, whitening = fences.recentre(means, whitening, fences.sum_inside(matrix, weights) / weights.sum())
        return cls(formula, names, terms, centre, whitening, products, levels, evaluator.moments, evaluator.polynomials)

    def matrix(self, frame: pd.DataFrame, reads_unseen_as_reference: bool = False) -> Floats:
        """Return (row, column), in natural units. A row with a gap in any of the formula's columns is all NaN."""
        parsed = parse(self.formula)
        columns, is_complete = complete_rows(frame, parsed.columns)
        matrix = np.full((len(frame), len(self.names)), np.nan)
        if is_complete.any():
            evaluator = Evaluator(columns, self._moments, self._polynomials, None, reads_unseen_as_reference)
            matrix[is_complete] = _multiply(parsed, evaluator, self._levels, self.names, self._products).T
        return matrix

    @property
    def categories(self) -> dict[str, list[Any]]:
        """The labels of each column that enters as categories."""
        expressions = (factor.expression for factor in parse(self.formula).factors)
        return {
            columns_in(expression)[0]: levels
            for expression, levels in zip(expressions, self._levels, strict=True)
            if levels is not None and expression.operation == "column"
        }

    def whitened(self, frame: pd.DataFrame) -> Floats:
        """Return (column, row), centred and whitened."""
        return self._whiten(self.matrix(frame))

    def _whiten(self, matrix: Floats) -> Floats:
        return np.ascontiguousarray(self.whitening.T @ (matrix - self.centre).T)

    def translation_from(self, earlier: "Covariates", frame: pd.DataFrame) -> tuple[Floats, Floats]:
        """Return A and b for which `earlier.whitened(frame)` is nearest to `A @ self.whitened(frame) + b[:, None]`.

        A label that `earlier` never saw counts as its reference. If no row has its columns, all lie at its centre.
        """
        solution = np.zeros((len(self.names) + 1, len(earlier.names)))
        if set(columns_of(earlier.formula)) <= set(map(str, frame.columns)):
            before = earlier._whiten(earlier.matrix(frame, reads_unseen_as_reference=True)).T
            now = np.column_stack([self.whitened(frame).T, np.ones(len(frame))])
            is_shared = ~np.isnan(before[:, 0] + now[:, 0])
            if is_shared.any():
                solution = np.linalg.lstsq(now[is_shared], before[is_shared], rcond=None)[0]
        return solution[:-1].T, solution[-1]

    def can_express(self, earlier: "Covariates", frame: pd.DataFrame) -> bool:
        """Return whether `translation_from` is exact in these rows, so that any earlier slopes have an equal here."""
        if not set(columns_of(earlier.formula)) <= set(map(str, frame.columns)):
            return False
        factor, shift = self.translation_from(earlier, frame)
        before = earlier._whiten(earlier.matrix(frame, reads_unseen_as_reference=True))
        errors = before - factor @ self.whitened(frame) - shift[:, None]
        return not (abs(errors) > _TRANSLATION_ERROR * (1 + abs(before))).any()

    def refined(self, frame: pd.DataFrame, weights: Floats, average: Average) -> Self:
        """Return the covariates of all rows, given that these were fitted to representatives with the same total."""
        parsed = parse(self.formula)
        refined = self
        for expression in sorted(_standardising(parsed).values(), key=lambda each: len(each.text)):  # inner ones first
            [shift], [[variance]] = _mean_and_covariance(average, partial(refined._evaluate, expression))
            mean, spread = self._moments[expression.text]
            exact_spread = spread * math.sqrt(variance) if expression.operation == "scale" else 1.0
            exact = {expression.text: (float(mean + spread * shift), exact_spread)}
            refined = replace(refined, _moments=refined._moments | exact)
        for factor in (factor for factor in parsed.factors if factor.degree):
            values = partial(refined._evaluate_polynomials, factor)
            products = weights.sum() * average(partial(_sum_products, values))[1:, 1:]
            coefficients = _whiten_further(self._polynomials[factor.text], products)
            refined = replace(refined, _polynomials=refined._polynomials | {factor.text: coefficients})
        shifts, covariance = _mean_and_covariance(average, refined.whitened)
        means = self.centre + np.linalg.solve(self.whitening.T, shifts)
        fences = Fences.around(refined.matrix(frame), weights)
        inside = average(partial(refined._sum_inside, fences))
        centre, whitening = fences.recentre(means, _whiten_further(self.whitening, covariance), inside)
        return replace(refined, centre=centre, whitening=whitening)

    def _evaluator(self, frame: pd.DataFrame) -> Evaluator:
        columns, _ = complete_rows(frame, parse(self.formula).columns)
        return Evaluator(columns, self._moments, self._polynomials)

    def _evaluate(self, expression: Expression, frame: pd.DataFrame) -> Floats:
        return self._evaluator(frame).numbers(expression)[None]

    def _evaluate_polynomials(self, factor: Factor, frame: pd.DataFrame) -> Floats:
        return self._evaluator(frame).polynomial_values(factor)

    def _sum_inside(self, fences: Fences, frame: pd.DataFrame, weights: Floats) -> Floats:
        return fences.sum_inside(self.matrix(frame), weights)

    def to_json(self) -> dict[str, Any]:
        polynomials = {text: coefficients.tolist() for text, coefficients in self._polynomials.items()}
        return {
            "formula": self.formula,
            "names": list(self.names),
            "levels": [None if labels is None else list(map(label_to_json, labels)) for labels in self._levels],
            "moments": {text: list(pair) for text, pair in self._moments.items()},
            "centre": self.centre.tolist(),
            "whitening": self.whitening.tolist(),
            **({"polynomials": polynomials} if polynomials else {}),
        }

    @classmethod
    def from_json(cls, record: Any) -> Self:
        """Raise ValueError, TypeError or KeyError if the record is damaged."""
        has_the_fields = isinstance(record, dict) and record.keys() - {"polynomials"} == set(_FIELDS)
        if not has_the_fields or not isinstance(record["formula"], str):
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
        polynomials = _read_polynomials(parsed, record)
        return cls(record["formula"], names, terms, centre, whitening, products, levels, moments, polynomials)


def levels_of(designs: Iterable[Covariates]) -> FactorLevels:
    """Return the categories of each factor of some designs, by its text. A later design wins."""
    return {
        factor.text: levels
        for design in designs
        for factor, levels in zip(parse(design.formula).factors, design._levels, strict=True)
    }


def _recall(factor: Factor, earlier: FactorLevels) -> Levels:
    """`C(grade)` takes over from `grade`, but a change the other way asks for numbers."""
    return earlier.get(factor.text) or earlier.get(factor.expression.text)


def _mean_and_covariance(average: Average, values_of: _ValuesOf) -> tuple[Floats, Floats]:
    """Return those of some values over all rows. They must be roughly centred, so that no digits cancel."""
    moments = average(partial(_sum_products, values_of))
    means = moments[0, 1:]
    return means, moments[1:, 1:] - np.outer(means, means)


def _sum_products(values_of: _ValuesOf, frame: pd.DataFrame, weights: Floats) -> Floats:
    values = np.vstack([np.ones(len(frame)), values_of(frame)])
    return np.asarray((values * weights) @ values.T)


def _whiten_further(whitening: Floats, moments: Floats) -> Floats:
    """Return the whitening that gives the identity where the given one gives `moments`."""
    return np.triu(whitening @ np.linalg.inv(np.linalg.cholesky(moments)).T)


def _multiply(
    parsed: ParsedFormula, evaluator: Evaluator, levels: list[Levels], names: list[str], products: list[_Product]
) -> Floats:
    """Return the matrix as (column, row)."""
    n_cells = len(names) * len(evaluator.rows)
    if n_cells > MAX_CELLS:
        raise ValueError(f"The covariates' matrix would have {n_cells:,} cells, and the limit is {MAX_CELLS:,}.")
    matrix = np.ones((len(names), len(evaluator.rows)))
    with np.errstate(all="ignore"):
        blocks = list(map(evaluator.block, parsed.factors, levels))
        for column, name, parts in zip(matrix, names, products, strict=True):
            for factor, place in parts:
                column *= blocks[factor][place]
            read = [source for factor, _ in parts for source in columns_in(parsed.factors[factor].expression)]
            evaluator.check_finite(column, name, read)
    return matrix


def _lay_out(parsed: ParsedFormula, levels: list[Levels]) -> _MatrixColumns:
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
        text = ":".join(parsed.factors[factor].text for factor in term)
        if text in terms:
            raise ValueError(f"The formula has the term {text!r} twice. Leave one out.")
        terms[text] = list(range(start, len(products)))
    return _MatrixColumns(
        [":".join(labels[factor][place] for factor, place in parts) for parts in products], terms, products
    )


def _block_names(factor: Factor, levels: Levels) -> list[str]:
    if levels is not None:
        return [f"{factor.expression.text}[{level}]" for level in levels]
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
    is_label = factor.is_categorical or factor.expression.is_comparison
    if stored is None and not is_label:
        return None
    if isinstance(stored, list) and (is_label or factor.expression.operation == "column"):
        levels = [label_from_json(label) for label in stored]
        if 2 <= len(set(levels)) == len(levels) <= MOST_CATEGORIES and factor.reference in (None, levels[0]):
            return levels
    raise ValueError(f"a design's levels do not suit {factor.text!r}")


def _standardising(parsed: ParsedFormula) -> dict[str, Expression]:
    """Return the expressions that centre or scale, by their text."""
    expressions: list[Expression] = [factor.expression for factor in parsed.factors]
    for expression in expressions:
        expressions.extend(expression.operands)
    return {expression.text: expression for expression in expressions if expression.operation in ("center", "scale")}


def _read_moments(parsed: ParsedFormula, stored: Any) -> Moments:
    if not isinstance(stored, dict) or stored.keys() != _standardising(parsed).keys():
        raise ValueError("a design must have moments for just the terms that it centres or scales")
    moments = {text: tuple(_read_numbers(pair, (2,), "moments").tolist()) for text, pair in stored.items()}
    if any(spread <= 0 for _, spread in moments.values()):
        raise ValueError("a design's scales must be positive")
    return moments


def _read_polynomials(parsed: ParsedFormula, record: dict[str, Any]) -> Polynomials:
    sizes = {factor.text: factor.degree + 1 for factor in parsed.factors if factor.degree}
    if "polynomials" not in record:  # Such a model was fitted to the powers themselves.
        return {text: np.eye(size) for text, size in sizes.items()}
    stored = record["polynomials"]
    if not isinstance(stored, dict) or stored.keys() != sizes.keys():
        raise ValueError("a design must have polynomials for just its uses of poly")
    return {text: _read_numbers(stored[text], (size, size), "polynomials") for text, size in sizes.items()}


def _read_numbers(stored: Any, shape: tuple[int, ...], what: str) -> Floats:
    numbers = np.array(stored)
    if numbers.dtype.kind not in "if" or numbers.shape != shape or not np.isfinite(numbers).all():
        raise ValueError(f"a design's {what} must be finite numbers in the shape {shape}")
    return numbers.astype(np.float64)
