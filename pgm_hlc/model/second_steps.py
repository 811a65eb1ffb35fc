"""Whether the covariates that a model keeps for its report are still for a second step, or are part of the model."""

from pgmpy.base import DAG

from ..core.declarations import read_declarations, upper_of
from ..core.entries import AUXILIARY, TWO_STEP
from ..data.formula_syntax import Factor, parse
from ..data.formulas import columns_of


def formulas_of_rows(model: DAG) -> set[str]:
    """Return the formulas that predict the classes of the rows. Direct effects and those of clusters do not."""
    upper = upper_of(model)
    return {formula for latent, formula in read_declarations(model).covariates.items() if latent != upper}


def is_in_the_model(formula: str, model: DAG) -> bool:
    """Return whether the covariates that were kept with a model are part of it, and so need no second step."""
    if not model.graph.get(AUXILIARY, {}).get(TWO_STEP):
        return set(columns_of(formula)) <= {name for own in formulas_of_rows(model) for name in columns_of(own)}
    covariates = read_declarations(model).covariates
    formulas = [covariates.get(latent) for latent in model.latents - {upper_of(model)}]
    return all(own is not None and covers(own, formula) for own in formulas)


def covers(own: str, formula: str) -> bool:
    """Return whether `own` has each term of `formula`. A column's polynomial or its categories hold the column too."""
    parsed = parse(own)
    main_effects = (parsed.factors[term[0]] for term in parsed.terms if len(term) == 1)
    held = {frozenset([_linear_term(factor)]) for factor in main_effects}
    return parse(formula).meaning <= parsed.meaning | held


def _linear_term(factor: Factor) -> str:
    """Return the text of what a factor centres, scales, expands or makes categories of, or else its own."""
    expression = factor.expression
    if expression.operation in ("center", "scale"):
        return expression.operands[0].text
    return expression.text
