"""TEMPORARY: the old names of what is now in `results`."""

from .results import Results as Inputs
from .results import choose_latent, classes_of
from .results import read_results as read_inputs

__all__ = ["Inputs", "choose_latent", "classes_of", "read_inputs"]
