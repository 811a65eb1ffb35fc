"""The values of a formula's factors in a frame."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..support.arrays import UNSEEN, Floats
from ..support.wording import listing, plain, suggestion
from .dtypes import respelled, standard_column, standard_label
from .formula_syntax import Expression, Factor, columns_in
from .frames import check_frame, find_labels, look_up, sort_labels

MOST_CATEGORIES = 100

Moments = dict[str, tuple[float, float]]  # what each centring or scaling subtracts, and then divides by
Polynomials = dict[str, Floats]  # of each `poly`, (power, degree): the coefficients of its polynomials, from degree 0
Levels = list[Any] | None  # a factor's categories with the reference first, or None for numbers


def complete_rows(frame: pd.DataFrame, columns: tuple[str, ...]) -> tuple[dict[str, "pd.Series[Any]"], Any]:
    """Return the columns in the rows where none has a gap, and which rows those are."""
    check_frame(frame)
    names = [str(name) for name in frame.columns.tolist()]
    for name in columns:
        if name not in names:
            raise ValueError(f"The data has no column for the covariate {name!r}.{suggestion(name, names)}")
        if names.count(name) > 1:
            raise ValueError(f"The data has more than one column named {name!r}. Rename or drop the copies.")
    found = {name: standard_column(frame.iloc[:, names.index(name)]) for name in columns}
    is_complete = ~np.any([pd.isna(column.array) for column in found.values()], axis=0)
    if not is_complete.all():
        found = {name: column[is_complete] for name, column in found.items()}
    return found, is_complete


@dataclass(frozen=True)
class Evaluator:
    """Computes factors in rows with no gap. Given the rows' `weights`, it also fills `moments` and `polynomials`."""

    columns: dict[str, "pd.Series[Any]"]
    moments: Moments
    polynomials: Polynomials
    weights: Floats | None = None
    reads_unseen_as_reference: bool = False

    @property
    def rows(self) -> "pd.Index[Any]":
        return next(iter(self.columns.values())).index

    def find_levels(self, factor: Factor, earlier: Levels = None) -> Levels:
        """The `earlier` levels of a refit stay categories and keep their order, unless a categorical has its own."""
        values = self._labels(factor.expression)
        name = factor.expression.text
        if earlier is not None:
            earlier = respelled(earlier, values.dropna().unique().tolist())
        is_numeric = not factor.is_categorical and pd.api.types.is_any_real_numeric_dtype(values)
        if is_numeric and (earlier is None or (look_up(values, earlier) == UNSEEN).all()):
            return None
        (levels,) = find_labels(values.to_frame(name), [name])
        if len(levels) > MOST_CATEGORIES:
            raise ValueError(
                f"{name!r} has {len(levels):,} categories, and the limit is {MOST_CATEGORIES}. "
                "Convert it to numbers, or group its values."
            )
        if len(levels) < 2:
            raise constant_error(factor.text)
        if not isinstance(values.dtype, pd.CategoricalDtype):
            place_of = {standard_label(label): place for place, label in enumerate(earlier or ())}
            levels = sorted(sort_labels(levels), key=lambda label: place_of.get(label, len(place_of)))
        if factor.reference is not None:
            if factor.reference not in levels:
                raise ValueError(f"The reference in {factor.text} must be one of {listing(levels)}.")
            levels.insert(0, levels.pop(levels.index(factor.reference)))
        return levels

    def block(self, factor: Factor, levels: Levels) -> list[Any]:
        """Return an indicator for each level, or else the numbers or their polynomials."""
        if levels is None:
            return list(self.polynomial_values(factor)[1:]) if factor.degree else [self.numbers(factor.expression)]
        values = self._labels(factor.expression)
        codes = look_up(values, levels)
        if self.reads_unseen_as_reference:
            codes[codes == UNSEEN] = 0
        is_unseen = codes == UNSEEN
        if is_unseen.any():
            label = plain(values.iloc[is_unseen.argmax()])
            raise ValueError(
                f"{factor.expression.text!r} holds {label!r} in {self._row(is_unseen)}, but "
                f"its categories in the fit were {listing(levels)}. Correct the label, or make it a gap."
            )
        return [codes == code for code in range(len(levels))]

    def polynomial_values(self, factor: Factor) -> Floats:
        """Return R's orthogonal polynomials as (degree, row). Each has a weighted sum of squares of 1."""
        assert factor.degree is not None
        numbers = self.numbers(factor.expression)
        powers = np.vander(numbers, factor.degree + 1, increasing=True)
        if self.weights is not None and factor.text not in self.polynomials:
            if len(np.unique(numbers[self.weights > 0])) <= factor.degree:
                raise ValueError(f"{factor.text} needs more than {factor.degree} different values. Lower its degree.")
            triangle = np.asarray(np.linalg.qr(powers * np.sqrt(self.weights)[:, None], mode="r"))
            self.polynomials[factor.text] = np.triu(np.linalg.inv(triangle)) * np.sign(triangle.diagonal())
        # Unlike a matrix product, this gives a row the same digits alone as among others.
        return np.asarray(sum(map(np.outer, self.polynomials[factor.text], powers.T)))

    def check_finite(self, numbers: Floats, text: str, columns: list[str]) -> None:
        is_bad = ~np.isfinite(numbers)
        if is_bad.any():
            place = is_bad.argmax()
            where = "".join(f", where {name!r} is {self.columns[name].iloc[place]}" for name in dict.fromkeys(columns))
            raise ValueError(
                f"{text!r} is not finite in {self._row(is_bad)}{where}. Change the formula, or make that value a gap."
            )

    def _row(self, is_bad: Any) -> str:
        return f"row {plain(self.rows[is_bad.argmax()])!r}"

    def _labels(self, expression: Expression) -> "pd.Series[Any]":
        if expression.operation == "column":
            column = self.columns[expression.value]
            return column.infer_objects() if column.dtype == object else column
        return pd.Series(self._compare(expression) if expression.is_comparison else self.numbers(expression))

    def _compare(self, expression: Expression) -> Any:
        assert isinstance(expression.operation, np.ufunc)
        if expression.operation in (np.equal, np.not_equal) and all(map(self._is_text, expression.operands)):
            sides = [
                self.columns[side.value].to_numpy(object) if side.operation == "column" else side.value
                for side in expression.operands
            ]
            return expression.operation(*(np.asarray(side, dtype=object) for side in sides))
        return expression.operation(*map(self.numbers, expression.operands))

    def _is_text(self, expression: Expression) -> bool:
        if expression.operation == "column":
            return any(isinstance(value, str) for value in self.columns[expression.value].unique())
        return isinstance(expression.value, str)

    def numbers(self, expression: Expression) -> Floats:
        numbers: Floats
        if expression.is_comparison:
            numbers = np.broadcast_to(self._compare(expression), len(self.rows)).astype(np.float64)
        elif isinstance(expression.operation, np.ufunc):
            numbers = expression.operation(*map(self.numbers, expression.operands))
        elif expression.operation == "column":
            numbers = self._column_numbers(expression.value)
        elif expression.operation != "constant":
            numbers = self._standardise(expression)
        elif isinstance(expression.value, str):
            raise ValueError(f"The text {expression.text} can only be compared with a column of text, by == or !=.")
        else:
            numbers = np.full(len(self.rows), float(expression.value))
        self.check_finite(numbers, expression.text, columns_in(expression))
        return numbers

    def _column_numbers(self, name: str) -> Floats:
        column = self.columns[name]
        if column.dtype.kind not in "biuf":
            is_other = np.array([not isinstance(plain(value), int | float) for value in column])
            if is_other.any():
                value = column.iloc[is_other.argmax()]
                raise ValueError(f"Column {name!r} must hold numbers, but has {value!r} in {self._row(is_other)}.")
        return column.to_numpy(dtype=np.float64)

    def _standardise(self, expression: Expression) -> Floats:
        numbers = self.numbers(expression.operands[0])
        if self.weights is not None and expression.text not in self.moments:
            shares = self.weights / self.weights.sum()
            if np.ptp(numbers[shares > 0]) == 0:
                raise constant_error(expression.text)
            mean = float(shares @ numbers)
            spread = float(np.sqrt(shares @ (numbers - mean) ** 2)) if expression.operation == "scale" else 1.0
            self.moments[expression.text] = mean, spread
        mean, spread = self.moments[expression.text]
        return (numbers - mean) / spread


def constant_error(name: str) -> ValueError:
    return ValueError(f"The covariate {name!r} is constant in the rows used. Leave it out.")
