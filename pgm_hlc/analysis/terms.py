"""The columns of a regression, from the user's covariates and from those that the model is conditional on."""

from collections.abc import Hashable, Iterable, Sequence
from typing import NamedTuple, Self

import numpy as np
import pandas as pd

from ..data.formula_syntax import columns_in, parse
from ..data.formulas import Covariates, columns_among
from ..data.whitening import find_whitening
from ..support.arrays import Floats


class Terms(NamedTuple):
    """Some designs side by side, with no intercept."""

    parts: list[tuple[Covariates, list[int]]]  # with the columns that are kept of each
    names: list[str]
    places: dict[str, list[int]]  # of each term's columns

    @classmethod
    def of(cls, designs: Iterable[Covariates]) -> Self:
        """A term is left out if earlier designs read all its columns, as `sex` makes `C(sex)` needless."""
        terms, read = cls([], [], {}), set[str]()
        for design in designs:
            parsed, kept = parse(design.formula), []
            for (term, own), factors in zip(design.terms.items(), parsed.terms, strict=True):
                if not read >= {name for factor in factors for name in columns_in(parsed.factors[factor].expression)}:
                    terms.places[term] = list(range(len(terms.names), len(terms.names) + len(own)))
                    terms.names.extend(design.names[place] for place in own)
                    kept += own
            if kept:
                terms.parts.append((design, kept))
                read.update(parsed.columns)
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
        is_used, basis = weights > 0, np.eye(len(self.names) + 1)
        whitened = np.zeros((len(frame), len(basis)))
        whitened[is_used, 0] = 1
        if self.parts:
            matrix = self.matrix(frame.loc[is_used])
            centre, whitening = find_whitening(matrix, weights[is_used], self.names)
            whitened[is_used, 1:] = (matrix - centre) @ whitening
            basis[:, 1:] = np.vstack([-centre @ whitening, whitening])
        return whitened, basis
