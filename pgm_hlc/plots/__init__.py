"""Figures. Each `plot_` function returns a matplotlib `Figure`, and leaves pyplot's state alone."""

from .branches import list_branches, plot_overview
from .cardinalities import plot_cardinalities
from .convergence import plot_basins, plot_errors, plot_rates
from .maxima import plot_log_likelihoods, plot_shortfalls
from .profile_lines import plot_profile_lines
from .profiles import plot_profiles
from .residuals import plot_residuals
from .shares import plot_class_shares
from .trace import plot_trace
from .trajectories import plot_trajectories
from .transitions import plot_transitions
from .tree import plot_tree

__all__ = [
    "list_branches",
    "plot_basins",
    "plot_cardinalities",
    "plot_class_shares",
    "plot_errors",
    "plot_log_likelihoods",
    "plot_overview",
    "plot_profile_lines",
    "plot_profiles",
    "plot_rates",
    "plot_residuals",
    "plot_shortfalls",
    "plot_trace",
    "plot_trajectories",
    "plot_transitions",
    "plot_tree",
]
