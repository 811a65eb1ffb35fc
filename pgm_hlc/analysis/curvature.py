"""TEMPORARY: the old names of what is now in `results`."""

from .results import read_described

__all__ = ["read_described"]
