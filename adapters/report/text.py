"""What a command read, and how well its model fits, in plain text."""

import pandas as pd

from pgm_hlc import LatentTreeModel, Sample
from pgm_hlc.analysis import Results
from pgm_hlc.core.pgmpy_io import read_fit
from pgm_hlc.support.wording import counted


def describe_sample(source: str, sample: Sample, model: LatentTreeModel) -> str:
    """Describe the rows used, and those left out. Together they are all that were read."""
    rows = sample.frame if sample.weights is None else sample.frame.loc[sample.weights > 0]
    is_complete = read_fit(model).schema.reader.find_complete(rows)
    answers = rows.loc[is_complete, [node for node in model if node not in model.latents]]
    has_answers = answers.notna().any(axis=1)
    reasons = {
        "with no answer": int((~has_answers).sum()),
        "with no group, cluster or covariate": int((~is_complete).sum()),
        "of weight 0": sample.n_zero_weight,
    }
    left_out = " and ".join(f"{counted(count, 'row')} {reason}" for reason, count in reasons.items() if count)
    text = describe_data(source, answers.loc[has_answers]) + (f" (and {left_out}, left out)" if left_out else "")
    if sample.weights is not None:
        text += f"\nWeights: {sample.weight_column}"
    return text if sample.design is None else f"{text}\nSurvey design: {sample.design}"


def describe_data(source: str, data: pd.DataFrame) -> str:
    gaps = data.isna()
    text = f"Read {source}: {counted(len(data), 'row')}, {counted(data.shape[1], 'column')}, "
    n_gaps = int(gaps.to_numpy().sum())
    return text + (
        f"{counted(n_gaps, 'gap')} in {counted(int(gaps.any(axis=1).sum()), 'row')}" if n_gaps else "no gaps"
    )


def describe_fit(model: LatentTreeModel, sample: Sample) -> str:
    fit = Results(model, sample).criteria
    return (
        f"Log-likelihood {fit['log_likelihood']:.3f}, with {counted(int(fit['n_parameters']), 'parameter')}\n"
        f"BIC {fit['bic']:.3f} for N = {fit['n']:,.10g} (lower is better)"
    )


def cardinality_table(table: pd.DataFrame) -> pd.DataFrame:
    """Return the result of `compare_cardinalities` or `compare_structures` as text, under headings for readers."""
    structures = {}
    if "structure" in table.index.names:
        structures = {
            "Structure": table.index.get_level_values("structure"),
            "Variances": table["variances"],
            "Covariances": table["covariances"],
        }
    criteria = {name.upper(): table[name].map("{:.1f}".format) for name in ("aic", "bic", "sabic", "caic")}
    text = pd.DataFrame(
        {
            **structures,
            "Classes": table.index.get_level_values(-1),
            "Log-likelihood": table["log_likelihood"].map("{:.3f}".format),
            "Parameters": table["n_parameters"],
            **criteria,
            "Entropy": table["relative_entropy"].map("{:.3f}".format, na_action="ignore").astype(object).fillna("n/a"),
            "Smallest": table["smallest_class"].map("{:.1%}".format),
            "Replicated": table["replicated"].map({True: "yes", False: "NO"}),
        }
    )
    if "proper" in table:
        text.loc[~table["proper"], "AIC":] = ""
        text.loc[~table["proper"], "Log-likelihood"] = "no proper maximum"
    return text
