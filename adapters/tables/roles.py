"""The columns that are read beside a model's items."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

from pgm_hlc.core.entries import TWO_STEP
from pgm_hlc.data.formulas import as_formula, columns_of
from pgm_hlc.support.options import option
from pgm_hlc.support.wording import listing

from .codebook import Codebook, Entry, Role


@dataclass(frozen=True)
class Roles:
    """A codebook gives a column one role. Here it may have several, as a region is both a stratum and a group."""

    strata: str | None = None
    clusters: str | None = None
    group: str | None = None
    nested_in: str | None = None
    covariates: str | None = None  # a formula
    outcomes: Sequence[str] = ()
    adjust_for: str | None = None  # a formula, for the outcomes
    in_formulas: Sequence[str] = ()  # the columns of a model's other formulas
    times: Sequence[str] = ()  # the columns that hold the times of a growth curve's waves
    two_step: bool = False  # whether the covariates are set aside for a second step

    @classmethod
    def of(cls, codebook: Codebook) -> Self:
        covariates = codebook.named("covariate")
        return cls(
            strata=column_with(codebook, "strata"),
            clusters=column_with(codebook, "clusters"),
            group=column_with(codebook, "group"),
            nested_in=column_with(codebook, "nested_in"),
            covariates=as_formula(covariates) if covariates else None,
            outcomes=codebook.named("outcome"),
        )

    @property
    def by_column(self) -> dict[str, Role]:
        """Of a column's roles the last counts, so that one whose values matter is not read as a mere identifier."""
        covariates = [
            *self.in_formulas,
            *self.times,
            *(name for each in (self.covariates, self.adjust_for) if each for name in columns_of(each)),
        ]
        columns: dict[Role, Sequence[str | None]] = {
            "strata": [self.strata],
            "clusters": [self.clusters],
            "nested_in": [self.nested_in],
            "outcome": self.outcomes,
            "covariate": covariates,
            "group": [self.group],
        }
        return {name: role for role, names in columns.items() for name in names if name is not None}

    @property
    def auxiliary(self) -> dict[str, Any]:
        """What a model keeps of these, since neither its declarations nor the record of its fit say it."""
        kept = {name: value for name in ("covariates", "outcomes", "adjust_for") if (value := getattr(self, name))}
        return kept | ({TWO_STEP: True} if self.covariates and self.two_step else {})

    def stated_in(self, codebook: Codebook) -> Codebook:
        """The codebook with just these roles. The weight stays the weight, and a time is always a number."""
        earlier = [name for name, entry in codebook.entries.items() if entry.is_identifier or entry.is_auxiliary]
        replaced = dict.fromkeys(earlier, Entry(role="left out", reason="it was not chosen"))
        own = {name: Entry(role=role) for name, role in self.by_column.items() if codebook[name].role != "weight"}
        own |= {name: Entry(role=own[name].role, family="gaussian") for name in self.times if name in own}
        return codebook | Codebook(entries=replaced | own)


def column_with(codebook: Codebook, role: Role) -> str | None:
    """For a role that only one column can have."""
    names = codebook.named(role)
    if len(names) > 1:
        raise ValueError(f"Only one column can be the {option(role)}, but {listing(names)} are. Leave the rest out.")
    return next(iter(names), None)
