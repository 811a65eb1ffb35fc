"""The values of a formula's factors in a frame."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from ..support.arrays import UNSEEN, Floats
from ..support.wording import listing, plain, suggestion
from .formula_syntax import Factor, Step, columns_in
from .frames import StateChoice, check_frame, find_labels, look_up

MOST_CATEGORIES = 100

Moments = dict[str, tuple[float, float]]  # what each centring or scaling subtracts, and then divides by
Levels = list[Any] | None  # a factor's categories with the reference first, or None for numbers


def complete_rows(frame: pd.DataFrame, columns: tuple[str, ...]) -> tuple[dict[str, "pd.Series[Any]"], Any]:
    """The columns in the rows where none has a gap, and which rows those are."""
    check_frame(frame)
    names = [str(name) for name in frame.columns.tolist()]
    for name in columns:
        if name not in names:
            raise ValueError(f"The data has no column for the covariate {name!r}.{suggestion(name, names)}")
        if names.count(name) > 1:
            raise ValueError(f"The data has more than one column named {name!r}. Rename or drop the copies.")
    found = {name: frame[frame.columns[names.index(name)]] for name in columns}
    is_complete = ~np.any([pd.isna(column.array) for column in found.values()], axis=0)
    if not is_complete.all():
        found = {name: column[is_complete] for name, column in found.items()}
    return found, is_complete


@dataclass(frozen=True)
class Evaluator:
    """Computes factors in rows with no gap. Given the rows' `shares`, it also fills `moments`."""

    columns: dict[str, "pd.Series[Any]"]
    moments: Moments
    shares: Floats | None = None

    @property
    def rows(self) -> "pd.Index[Any]":
        return next(iter(self.columns.values())).index

    def find_levels(self, factor: Factor) -> Levels:
        values, name = self._labels(factor.step), factor.step.text
        if not factor.is_categorical and pd.api.types.is_any_real_numeric_dtype(values):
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
            levels = StateChoice()(name, levels)
        if factor.reference is not None:
            if factor.reference not in levels:
                raise ValueError(f"The reference in {factor.text} must be one of {listing(levels)}.")
            levels.insert(0, levels.pop(levels.index(factor.reference)))
        return levels

    def block(self, factor: Factor, levels: Levels) -> list[Any]:
        """An indicator for each level, or else the numbers and their powers."""
        if levels is None:
            numbers = self.numbers(factor.step)
            return [numbers**power for power in range(1, (factor.degree or 1) + 1)]
        values = self._labels(factor.step)
        codes = look_up(values, levels)
        if (is_unseen := codes == UNSEEN).any():
            raise ValueError(
                f"{factor.step.text!r} holds {plain(values.iloc[is_unseen.argmax()])!r} in {self._row(is_unseen)}, but "
                f"its categories in the fit were {listing(levels)}. Correct the label, or make it a gap."
            )
        return [codes == code for code in range(len(levels))]

    def check_finite(self, numbers: Floats, text: str, columns: list[str]) -> None:
        if (is_bad := ~np.isfinite(numbers)).any():
            place = is_bad.argmax()
            where = "".join(f", where {name!r} is {self.columns[name].iloc[place]}" for name in dict.fromkeys(columns))
            raise ValueError(
                f"{text!r} is not finite in {self._row(is_bad)}{where}. Change the formula, or make that value a gap."
            )

    def _row(self, is_bad: Any) -> str:
        return f"row {plain(self.rows[is_bad.argmax()])!r}"

    def _labels(self, step: Step) -> "pd.Series[Any]":
        if step.operation == "column":
            column = self.columns[step.value]
            return column.infer_objects() if column.dtype == object else column
        return pd.Series(self._compare(step) if step.is_comparison else self.numbers(step))

    def _compare(self, step: Step) -> Any:
        assert isinstance(step.operation, np.ufunc)
        if step.operation in (np.equal, np.not_equal) and all(map(self._is_text, step.operands)):
            sides = [
                self.columns[side.value].to_numpy(object) if side.operation == "column" else side.value
                for side in step.operands
            ]
            return step.operation(*(np.asarray(side, dtype=object) for side in sides))
        return step.operation(*map(self.numbers, step.operands))

    def _is_text(self, step: Step) -> bool:
        if step.operation == "column":
            return any(isinstance(value, str) for value in self.columns[step.value].unique())
        return isinstance(step.value, str)

    def numbers(self, step: Step) -> Floats:
        numbers: Floats
        if step.is_comparison:
            numbers = np.broadcast_to(self._compare(step), len(self.rows)).astype(np.float64)
        elif isinstance(step.operation, np.ufunc):
            numbers = step.operation(*map(self.numbers, step.operands))
        elif step.operation == "column":
            numbers = self._column_numbers(step.value)
        elif step.operation != "constant":
            numbers = self._standardise(step)
        elif isinstance(step.value, str):
            raise ValueError(f"The text {step.text} can only be compared with a column of text, by == or !=.")
        else:
            numbers = np.full(len(self.rows), float(step.value))
        self.check_finite(numbers, step.text, columns_in(step))
        return numbers

    def _column_numbers(self, name: str) -> Floats:
        column = self.columns[name]
        if column.dtype.kind not in "biuf":
            is_other = np.array([not isinstance(plain(value), int | float) for value in column])
            if is_other.any():
                value = column.iloc[is_other.argmax()]
                raise ValueError(f"Column {name!r} must hold numbers, but has {value!r} in {self._row(is_other)}.")
        return column.to_numpy(dtype=np.float64)

    def _standardise(self, step: Step) -> Floats:
        numbers = self.numbers(step.operands[0])
        if self.shares is not None and step.text not in self.moments:
            if np.ptp(numbers[self.shares > 0]) == 0:
                raise constant_error(step.text)
            mean = float(self.shares @ numbers)
            spread = float(np.sqrt(self.shares @ (numbers - mean) ** 2)) if step.operation == "scale" else 1.0
            self.moments[step.text] = mean, spread
        mean, spread = self.moments[step.text]
        return (numbers - mean) / spread


def constant_error(name: str) -> ValueError:
    return ValueError(f"The covariate {name!r} is constant in the rows used. Leave it out.")
