"""Information criteria, which charge a model for its parameters."""

import math


def penalties(n: float) -> dict[str, float]:
    """What each criterion adds to −2 log L for one parameter, in a sample of size `n`."""
    return {"aic": 2.0, "bic": math.log(n), "sabic": math.log((n + 2) / 24), "caic": math.log(n) + 1}


def criteria(log_likelihood: float, n_parameters: int, n: float) -> dict[str, float]:
    """The criteria by name. Lower is better."""
    return {name: penalty * n_parameters - 2 * log_likelihood for name, penalty in penalties(n).items()}
