"""Covariates that rule a state out, so that its slope has no finite estimate."""

import numpy as np

from ..core.fit import Fitted
from ..families.slopes import Slopes
from ..support.alerts import SpecificationWarning, warn
from ..support.wording import listing

# EM stops near here on the way to infinity. It is an odds ratio of a thousand for a category or a standard deviation.
_ENDLESS_SLOPE = 7.0


def warn_of_separation(fitted: Fitted) -> None:
    schema = fitted.schema
    for block in fitted.specification.terms:
        if isinstance(block.family, Slopes):
            node, coefficients = block.nodes[0], fitted.parameters[block.entries].reshape(block.fixed.shape)
            design = schema.context.designs[node]
            slopes = block.family.contrasts(len(schema.states[node])) @ coefficients @ design.whitening.T
            variances = np.square(np.linalg.inv(design.whitening)).sum(axis=0)
            units = np.where(np.isclose(variances, design.centre * (1 - design.centre)), 1, np.sqrt(variances))
            if (is_endless := np.ptp(slopes, axis=1).max(axis=0) * units > _ENDLESS_SLOPE).any():
                warn(
                    f"{listing(np.array(design.names)[is_endless].tolist())} all but separates the states of {node!r}, "
                    "so its slopes may have no finite estimate. Merge rare categories, or leave the covariate out.",
                    SpecificationWarning,
                )
