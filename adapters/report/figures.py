"""The figures of a report's page. Each is turned into an image at once, so that few are in memory together."""

from __future__ import annotations

import base64
import io
from collections.abc import Hashable, Iterator
from typing import NamedTuple

import matplotlib
from matplotlib.figure import Figure

from pgm_hlc import plots
from pgm_hlc.support.wording import shorten

from .analyses import Analyses
from .given import proper_rows

# Beyond these, the tables say the rest.
_MOST_WITH_BARS = 6
_MOST_COVARIATES = 6
_MOST_GROUPS = 6
_MOST_CLASSES = 12  # that the plots have colours for

_N_RESULTS = 5  # the last columns of `predicted_shares`


class Image(NamedTuple):
    url: str
    description: str


def draw_class_counts(analyses: Analyses) -> Iterator[Image]:
    table = analyses.class_counts
    if table is not None and len(proper_rows(table)):
        yield _image(plots.plot_cardinalities(table), "The criteria by number of classes")


def draw_tree(analyses: Analyses) -> Iterator[Image]:
    """A wide tree gets an overview, and then a figure for each branch."""
    if len(analyses.latents) < 2 or len(analyses.chain) == len(analyses.latents):
        return
    branches = plots.list_branches(analyses.model)
    if len(branches) == 1:
        yield _image(plots.plot_tree(analyses.model), "The tree")
        return
    yield _image(plots.plot_overview(analyses.model), "An overview of the tree")
    for branch in branches:
        yield _image(plots.plot_tree(analyses.model, branch=branch), f"Branch {branch} of the tree")


def draw_profiles(analyses: Analyses, latent: Hashable) -> Iterator[Image]:
    model = analyses.model
    name = shorten(latent)
    children = list(model.successors(latent))
    if all(child in analyses.results.schema.declarations.growth_of for child in children):
        return  # The trajectories show them better.
    data = analyses.results if analyses.has_intervals else None
    yield _image(plots.plot_profile_lines(model, data, latent=latent), f"A line for each class of {name}")
    if len(analyses.latents) <= _MOST_WITH_BARS:
        # The means that a curve or a regression gives are no parameters, so the table of errors lacks them.
        has_errors = analyses.has_intervals and not any(map(analyses.assumptions.has_predictor, children))
        errors = analyses.estimates.parameters if has_errors else None
        figure = plots.plot_profiles(model, data, latent=latent, errors=errors)
        yield _image(figure, f"The answers of each class of {name}")


def draw_trajectories(analyses: Analyses) -> Iterator[Image]:
    """A curve that differs by group has a figure for each group that answers it, unless those are many."""
    schema = analyses.results.schema
    frame = analyses.results.rows.frame
    for growth in schema.declarations.growth:
        first = growth.waves[0]
        has_answer = frame[list(growth.waves)].notna().any(axis=1)
        groups = [None] if has_answer.any() else []
        if analyses.assumptions.has_block_for_each_group(first) and len(schema.groups.labels) <= _MOST_GROUPS:
            present = set(frame[schema.declarations.group][has_answer])
            groups = [label for label in schema.groups.labels if label in present]
        for group in groups:
            figure = plots.plot_trajectories(analyses.model, analyses.results, wave=first, group=group)
            where = "" if group is None else f" in the group {shorten(group)}"
            yield _image(figure, f"The trajectories of {shorten(first)} to {shorten(growth.waves[-1])}{where}")


def draw_transitions(analyses: Analyses) -> Iterator[Image]:
    states = analyses.results.schema.states
    if analyses.chain and all(len(states[wave]) <= _MOST_CLASSES for wave in analyses.chain):
        yield _image(plots.plot_transitions(analyses.model), "The moves between classes from wave to wave")


def draw_shares(analyses: Analyses) -> Iterator[Image]:
    """Along each covariate, for the latents whose shares do not also depend on a group or a parent."""
    declared = analyses.results.schema.declarations
    frame = analyses.results.rows.frame
    roots = [node for node in declared.covariates if analyses.results.fit.parents[node] is None]
    own = [analyses.own_effects.get(node) for node in roots if declared.group is None]
    for effects in filter(None, [*own, analyses.later_effects]):
        if len(effects.classes) <= _MOST_CLASSES:
            example = effects.predicted_shares(frame.head(1)).iloc[:, :-_N_RESULTS]
            covariates = [name for name, column in example.items() if column.nunique() <= 1 and name in frame]
            for name in covariates[:_MOST_COVARIATES]:
                yield _image(plots.plot_class_shares(effects, frame, name), f"The class shares by {shorten(name)}")


def draw_pairs(analyses: Analyses) -> Iterator[Image]:
    if analyses.residuals is not None:
        yield _image(plots.plot_residuals(analyses.model, analyses.results), "The residual of each pair of columns")


def _image(figure: Figure, description: str) -> Image:
    """An SVG whose text the browser draws, since its fonts cover more scripts than matplotlib's."""
    image = io.BytesIO()
    # Without the salt and the date, the same model gives the same page.
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "pgm-hlc"}):
        figure.savefig(image, format="svg", metadata={"Date": None})
    return Image(f"data:image/svg+xml;base64,{base64.b64encode(image.getvalue()).decode()}", description)
