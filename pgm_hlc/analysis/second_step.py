"""What analyses of further columns share: the classes stay as fitted, and their uncertainty is carried along."""

from collections.abc import Collection, Hashable, Iterable, Sequence
from dataclasses import replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
import pandas as pd
from pandas.api.types import is_hashable

from ..core.entries import refuse_gap_codes
from ..data.design import sum_by
from ..data.formula_syntax import columns_in, parse
from ..data.formula_values import MOST_CATEGORIES
from ..data.formulas import Covariates, FactorLevels, as_formula, columns_among, levels_of
from ..data.frames import StateChoice, check_frame, encode
from ..data.whitening import COLLINEAR, find_whitening
from ..families.loglinear import softmax
from ..inference.distribution import Distribution, without_answers
from ..support.arrays import MISSING, Bools, Floats, Ints
from ..support.options import option
from ..support.wording import listing, suggestion
from .latents import classes_of
from .results import Results, supports_errors

ColumnOf = tuple[Covariates, int]  # a design, and a place in its matrix


class FirstStep:
    """The fitted model, as a measurement of one latent.

    Its *units* are the rows or, for the upper latent of a multilevel model, the clusters. A row is measured by its own
    answers alone, since what its cluster says of its class may be the very effect that the second step looks for.
    """

    def __init__(self, results: Results, latent: int) -> None:
        self.results = results
        self._latent = latent
        self.name = results.schema.nodes[latent]
        self.classes = classes_of(results.schema, latent)
        if len(self.classes) < 2:
            raise ValueError(f"{self.name!r} has only one class, so there is nothing to compare. Fit two or more.")
        rows = results.rows
        self.df = rows.design_df
        self._rows = replace(rows.observations, clusters=None)
        self._is_upper = latent == results.specification.upper
        blanks = without_answers(results.specification, self._rows)
        examples, self._blank_of_row = blanks.distinct(results.schema.tree)
        self._blanks = blanks.take(examples)
        self._unit_of_row: Ints = np.arange(len(rows))
        self._examples = self._unit_of_row
        self.frame = rows.frame
        self.weights = rows.weights
        if self._is_upper and (clusters := rows.observations.clusters) is not None:
            _, self._examples, self._unit_of_row = np.unique(clusters, return_index=True, return_inverse=True)
            self.frame = rows.frame.iloc[self._examples]
            self.weights = np.ones(len(self._examples))
        self._counts = rows.weights / self.weights[self._unit_of_row]  # of each row within its unit

    @cached_property
    def log_ratios(self) -> Floats:
        """(unit, class): the log-likelihood of its answers in each class, less `log_likelihoods`."""
        posterior = self._distribution.posteriors(self._rows, [self._latent])
        return self._by_unit(np.log(np.maximum(posterior, np.finfo(float).tiny)) - self._log_priors)

    @cached_property
    def log_likelihoods(self) -> Floats:
        return self._by_unit(self._distribution.log_likelihoods(self._rows)[:, None])[:, 0]

    @cached_property
    def posterior(self) -> Floats:
        """The (unit, class) probabilities, given the answers."""
        return softmax(self.log_ratios + self._log_priors[self._examples])

    @cached_property
    def conditions(self) -> list[Covariates]:
        """Those of the group and the covariates that the units' classes are conditional on in the model."""
        schema = self.results.schema
        frame = self.frame
        designs = [design for node, design in schema.designs.items() if node == self.name or not self._is_upper]
        group = schema.declarations.group
        if group is not None and frame[group].nunique() > 1:
            formula = as_formula([group])
            labels = frame[[group]].astype(object)  # The model's first group is the reference, in any dtype.
            is_number = pd.api.types.is_any_real_numeric_dtype(labels[group].infer_objects())
            order = {str(group): list(schema.groups.labels)}
            designs.insert(0, Covariates.fit(f"C({formula})" if is_number else formula, labels, self.weights, order))
        return list(dict.fromkeys(designs))

    def read_columns(self, columns: Hashable | Iterable[Hashable], argument: str) -> list[Hashable]:
        """Check the names of one or more columns that lie outside the model, and have one value for each unit."""
        frame = self.results.rows.frame
        is_one = isinstance(columns, str) or (is_hashable(columns) and columns in set(frame))
        names: list[Any] = list(dict.fromkeys(columns)) if isinstance(columns, Iterable) and not is_one else [columns]
        if not names:
            raise ValueError(f"{option(argument)} must name at least one column of the data.")
        for name in names:
            if name not in frame.columns:
                raise ValueError(
                    f"{option(argument)} names {name!r}, which is not in the data.{suggestion(name, frame)}"
                )
        if inside := [name for name in names if name in self.results.schema.columns]:
            raise ValueError(
                f"{option(argument)} names {listing(inside)}, which the classes are defined by. Refit the model "
                "without it, or choose another column."
            )
        check_frame(frame, names)
        refuse_gap_codes(self.results.model, self.results.sample, names)
        for name in names if self._is_upper else ():
            if frame[name].groupby(self._unit_of_row).nunique(dropna=False).max() > 1:
                raise ValueError(
                    f"{self.name!r} is a latent of clusters, so {name!r} must be the same for all rows of a cluster. "
                    "Use its mean in each cluster, or the latent of the rows."
                )
        return names

    def read_covariates(self, covariates: Hashable | Iterable[Hashable]) -> tuple[Covariates, Floats]:
        """From a formula or from names of columns. The weights are 0 for the units that have a gap."""
        formula = None
        if isinstance(covariates, str) and covariates not in self.frame.columns:
            formula = covariates
            covariates = columns_among(covariates, self.frame.columns)
        names = self.read_columns(covariates, "covariates")
        is_used = self.frame[names].notna().all(axis=1).to_numpy()
        if not is_used.any():
            raise ValueError(f"No row has a value for all of the covariates {listing(names)}. Use fewer of them.")
        for name in names:
            check_varies(self.frame[name].loc[is_used])
        design = Covariates.fit(formula or as_formula(names), self.frame, self.weights, self._levels)
        return design, self.weights * is_used

    def size_of(self, is_used: Bools) -> float:
        """The number of some units, in which only frequencies count."""
        return float(is_used.sum() if self.results.rows.is_sampling else self.weights[is_used].sum())

    def terms_beside(self, design: Covariates | None, weights: Floats) -> "Terms":
        """The terms of a design, and then those of the `conditions` that it does not already hold."""
        frame = self.frame.loc[weights > 0]
        among_themselves = find_repeated(self.conditions, frame)
        if design is None:
            return Terms.of(self.conditions, among_themselves)
        designs = [design, *self.conditions]
        repeated = find_repeated(designs, frame)
        for condition in self.conditions:
            for term, places in condition.terms.items():
                columns = {(condition, place) for place in places} - among_themselves
                if columns & repeated and columns - repeated:  # The new slope would be an arbitrary contrast.
                    raise ValueError(
                        f"{option('covariates')} holds a part of the model's own term {term!r}, which stays in the "
                        "regression. Write that term as it is, or leave it out."
                    )
        return Terms.of(designs, repeated)

    def influence(self, terms: Floats, slopes: Iterable[Floats], *, holds_sizes: bool) -> Floats:
        """(row, equation): how each row moves the units' weighted sum of `terms`, also through the fitted model.

        `slopes` holds, for each class, the derivatives of `terms` by log P(unit, class), or by log P(unit | class)
        unless the second step `holds_sizes` at the model's. Without a sound model the result is NaN.
        """
        rows = self.results.rows
        units = self._unit_of_row
        if not self._is_sound:
            return np.full((len(rows), terms.shape[1]), np.nan)
        chart = self.results.chart.of_single_rows()
        by_tables = np.zeros((terms.shape[1], len(chart)))
        for state, slope in enumerate(slopes):
            weighted = rows.weights[:, None] * slope[units]
            given = {self._latent: state}
            by_tables += chart.sum_scores(self._rows, weighted, given)
            # log P(class) is log P(row, class) for a row with no answers. It is in every row's, and once in a unit's.
            if self._is_upper or not holds_sizes:
                weighted[self._examples] -= holds_sizes * self.weights[:, None] * slope
                of_blanks = sum_by(self._blank_of_row, len(self._blanks), weighted, np.ones(len(rows)))
                by_tables -= chart.sum_scores(self._blanks, of_blanks, given)
        directions = by_tables @ self.results.root @ self.results.root.T
        through_tables = self.results.chart.project_scores(rows.observations, directions, rows.weights)
        return np.asarray((terms / np.bincount(units, self._counts)[:, None])[units] + through_tables)

    @property
    def _levels(self) -> FactorLevels:
        """How the model codes its covariates and its group. Two numbered groups are one term in any coding."""
        schema = self.results.schema
        groups = list(schema.groups.labels)
        of_group = (
            {str(schema.declarations.group): groups}
            if len(groups) > 2 or any(isinstance(label, str) for label in groups)
            else {}
        )
        return {**levels_of(schema.designs.values()), **of_group}

    def _by_unit(self, values: Floats) -> Floats:
        return sum_by(self._unit_of_row, len(self.weights), values, self._counts) if self._is_upper else values

    @cached_property
    def _distribution(self) -> Distribution:
        specification = self.results.specification
        return Distribution(specification.of_single_rows, self.results.chart.theta)

    @cached_property
    def _log_priors(self) -> Floats:
        """(row, class), given only its group and covariates."""
        priors = self._distribution.posteriors(self._blanks, [self._latent])
        return np.asarray(np.log(np.maximum(priors, np.finfo(float).tiny))[self._blank_of_row])

    @cached_property
    def _is_sound(self) -> bool:
        self.results.refuse_large()
        return supports_errors(self.results)


class Terms(NamedTuple):
    """Some designs side by side, with no intercept."""

    parts: list[tuple[Covariates, list[int]]]  # with the columns that are kept of each
    names: list[str]
    places: dict[str, list[int]]  # of each term's columns

    @classmethod
    def of(cls, designs: Iterable[Covariates], needless: Collection[ColumnOf] = ()) -> Self:
        """All the designs' columns but the `needless` ones."""
        terms = cls([], [], {})
        for design in designs:
            kept: list[int] = []
            for term, own in design.terms.items():
                if own := [place for place in own if (design, place) not in needless]:
                    places = range(len(terms.names), len(terms.names) + len(own))
                    terms.places.setdefault(term, []).extend(places)
                    terms.names.extend(design.names[place] for place in own)
                    kept += own
            if kept:
                terms.parts.append((design, kept))
        return terms

    def columns_in(self, columns: Sequence[Hashable]) -> list[Hashable]:
        """The data's columns that it reads. A formula names them as text."""
        return list(dict.fromkeys(name for design, _ in self.parts for name in columns_among(design.formula, columns)))

    def matrix(self, frame: pd.DataFrame) -> Floats:
        return np.hstack([np.empty((len(frame), 0)), *(design.matrix(frame)[:, kept] for design, kept in self.parts)])

    def whitened(self, frame: pd.DataFrame, weights: Floats) -> tuple[Floats, Floats]:
        """An intercept and the columns, made uncorrelated and of unit size, and the matrix that makes them so.

        A row of weight 0 may have gaps, and gets zeros.
        """
        is_used = weights > 0
        basis = np.eye(len(self.names) + 1)
        whitened = np.zeros((len(frame), len(basis)))
        whitened[is_used, 0] = 1
        if self.parts:
            matrix = self.matrix(frame.loc[is_used])
            centre, whitening = find_whitening(matrix, weights[is_used], self.names)
            whitened[is_used, 1:] = (matrix - centre) @ whitening
            basis[:, 1:] = np.vstack([-centre @ whitening, whitening])
        return whitened, basis


def find_repeated(designs: Sequence[Covariates], frame: pd.DataFrame) -> set[ColumnOf]:
    """Return the columns that add nothing to earlier designs of the same covariates, as `C(sex)` does to `sex`."""
    repeated: set[ColumnOf] = set()
    basis = np.empty((len(frame), 0))
    read: set[str] = set()
    for design in designs if len(designs) > 1 else ():
        parsed = parse(design.formula)
        matrix = design.matrix(frame)
        for places, factors in zip(design.terms.values(), parsed.terms, strict=True):
            is_read = read >= {name for factor in factors for name in columns_in(parsed.factors[factor].expression)}
            for place in places:
                centred = matrix[:, place] - matrix[:, place].mean()
                rest = centred - basis @ (centred @ basis)
                rest -= basis @ (rest @ basis)  # The second pass removes the first one's rounding.
                if np.linalg.norm(rest) > COLLINEAR * np.linalg.norm(centred):
                    basis = np.column_stack([basis, rest / np.linalg.norm(rest)])
                elif is_read:
                    repeated.add((design, place))
        read.update(parsed.columns)
    return repeated


def softmax_slopes(shares: Floats, state: int) -> Floats:
    """Return the (row, class) derivatives of `shares` by one class's logit, or of its share by each logit."""
    slopes: Floats = shares[:, [state]] * ((np.arange(shares.shape[1]) == state) - shares)
    return slopes


def check_varies(column: "pd.Series[Any]") -> None:
    if column.nunique() < 2:
        raise ValueError(f"Column {column.name!r} has fewer than two different values in the rows used. Leave it out.")


def categories_of(column: "pd.Series[Any]") -> list[Any] | None:
    """The labels in use, in a categorical's own order or else sorted. None for a column of numbers."""
    check_varies(column)
    values = column.dropna().infer_objects()
    if pd.api.types.is_any_real_numeric_dtype(values):
        return None
    if values.nunique() > MOST_CATEGORIES:
        raise ValueError(
            f"Column {column.name!r} has {values.nunique():,} categories, and the limit is {MOST_CATEGORIES}. "
            "Convert it to numbers, or group its values."
        )
    if isinstance(values.dtype, pd.CategoricalDtype):
        return list(values.cat.remove_unused_categories().cat.categories)
    return encode(values.to_frame(), [column.name], StateChoice())[1][column.name]


def as_numbers(column: "pd.Series[Any]", categories: list[Any] | None) -> Floats:
    """A column of numbers as it is, or else an indicator for each of its categories. A gap is NaN throughout."""
    if categories is not None:
        codes = encode(column.to_frame(), [column.name], StateChoice({column.name: categories}))[0].T
        return np.where(codes == MISSING, np.nan, codes == np.arange(len(categories)))
    numbers = pd.to_numeric(column, errors="coerce").to_numpy(dtype=np.float64, na_value=np.nan)
    if (column.notna() & ~np.isfinite(numbers)).any():
        raise ValueError(f"Column {column.name!r} must hold finite numbers. Correct the others, or make them gaps.")
    return numbers[:, None]
