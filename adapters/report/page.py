"""One self-contained HTML page about a fitted model."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping, Sequence
from importlib.resources import files
from typing import NamedTuple

import jinja2
import networkx as nx
import numpy as np

from pgm_hlc.model.summary import outline
from pgm_hlc.support.wording import counted, shorten

from . import figures
from .analyses import Analyses
from .checks import ReportFinding
from .layout import Table

_BY_LATENT = ("Class sizes", "Sizes by group", "Profiles", "Average posteriors")
_MOST_ROWS = 600


class _LatentSection(NamedTuple):
    """What the page says about one latent."""

    name: str
    about: str
    tables: dict[str, Table]
    images: Iterable[figures.Image]


def render_page(
    analyses: Analyses, tables: Mapping[str, Table], title: str, findings: Sequence[ReportFinding], methods: str
) -> str:
    model = analyses.model
    paragraph, _, works = methods.rpartition("\n\n")
    depth_first = (node for root in model.get_roots() for node in nx.dfs_preorder_nodes(model, root))
    topics = {
        latent: about
        for (latent, _), about in zip(analyses.descriptions.index, analyses.descriptions["about"], strict=True)
    }
    return _template().render(
        title=title,
        n_columns=len(analyses.results.schema.columns),
        statistics=analyses.statistics,
        findings=findings,
        methods=paragraph,
        works=works.splitlines(),
        tables=tables,
        most_rows=_MOST_ROWS,
        outline=outline(model),
        sections=[
            _LatentSection(
                shorten(node), topics[node], _tables_of(analyses, tables, node), figures.draw_profiles(analyses, node)
            )
            for node in depth_first
            if node in topics
        ],
        curves=figures.draw_class_counts(analyses),
        trees=figures.draw_tree(analyses),
        trajectories=figures.draw_trajectories(analyses),
        has_curves=bool(analyses.results.schema.declarations.growth),
        moves=figures.draw_transitions(analyses),
        shares=figures.draw_shares(analyses),
        pairs=figures.draw_pairs(analyses),
    )


def _tables_of(analyses: Analyses, tables: Mapping[str, Table], latent: Hashable) -> dict[str, Table]:
    own = {name: tables[name] for name in _BY_LATENT if name in tables}
    if len(analyses.latents) > 1:
        own = {name: _rows_of(latent, table) for name, table in own.items()}
    return {name: table for name, table in own.items() if table.columns}


def _rows_of(latent: Hashable, table: Table) -> Table:
    latents, *others = table.columns
    return table._replace(columns=others).take(np.flatnonzero(latents.values == str(latent)))


def _template() -> jinja2.Template:
    environment = jinja2.Environment(autoescape=True, trim_blocks=True, lstrip_blocks=True)
    environment.filters |= {"shorten": shorten, "counted": counted}
    environment.globals |= {"zip": zip, "format": format}
    return environment.from_string(files(__package__).joinpath("page.html.jinja").read_text("utf-8"))
