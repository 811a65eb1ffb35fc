"""A model in words, for a terminal or a notebook. However large the model, the text stays short."""

from collections.abc import Hashable, Mapping, Sequence
from html import escape
from typing import NamedTuple

import networkx as nx
import pandas as pd
from pgmpy.base import DAG

from ..core.declarations import read_declarations
from ..core.growth import Growth
from ..core.pgmpy_io import read_fit, read_latent_cardinalities
from ..core.population import PopulationView, most_informative
from ..core.provenance import read_record
from ..engine.tree import NO_PARENT
from ..support.arrays import Floats
from ..support.wording import counted, listing, rounded, shorten
from .description import check_latent, describe_classes, describe_topic
from .evidence import read_specification

MOST_CHILDREN = 15
MOST_STATES = 12
_MOST_PROFILES = 20
_MOST_OUTLINED = 40
_MOST_COLUMNS = 6
_MOST_GROUPS = 12
_MOST_DEPTH = 12
_WORDING_WIDTH = 80
_LEGEND = "Latents, their class sizes, and the bits of information that each column shares with them:"


class Summary(str):
    """Text that a prompt or a notebook shows as it would be printed."""

    def __repr__(self) -> str:
        return str(self)


class OutlineRow(NamedTuple):
    """One latent, with all but its depth in words."""

    latent: str
    under: str
    states: str
    columns: str
    depth: int


def summarize(model: DAG, latent: Hashable | None = None) -> Summary:
    """The headline, the outline and, if the model is fitted, the profiles. Or else the profile of one `latent`."""
    if latent is not None:
        check_latent(model, latent)
        return Summary(describe_latents(model, [latent]))
    profiles = describe_latents(model) if _is_fitted(model) else ""
    return Summary("\n\n".join(str(part) for part in (describe_model(model), read_record(model), profiles) if part))


def headline(model: DAG) -> str:
    n_latents = len(model.latents)
    size = counted(read_specification(model).n_parameters, "parameter") if _is_fitted(model) else "not fitted"
    record = read_record(model)
    if record and not record.finished:
        size += ", unfinished"
    return (
        f"{type(model).__name__}: {counted(n_latents, 'latent')}, {counted(len(model) - n_latents, 'column')}, {size}"
    )


def describe_model(model: DAG) -> str:
    return "\n".join([headline(model), *list_declarations(model), describe_tree(model, _MOST_OUTLINED)]).rstrip()


def list_declarations(model: DAG) -> list[str]:
    """A line for each keyword of the model."""
    lines = []
    for keyword, value in read_declarations(model).keywords.items():
        if isinstance(value, Mapping):
            nodes: dict[str, list[Hashable]] = {}
            for node, each in value.items():
                nodes.setdefault(_name_choice(each), []).append(node)
            parts = [f"{shorten(each, _WORDING_WIDTH)} for {_list_names(own)}" for each, own in nodes.items()]
        elif keyword == "growth":
            parts = list(map(_describe_curve, value))
        elif keyword in ("tied", "dependent", "joint"):
            parts = list(map(_list_names, value))
        else:
            parts = [_list_names(value if keyword in ("varying", "waves") else [value])]
        lines.append(f"{keyword.replace('_', ' ').capitalize()}: {_list_some(parts, '; ')}")
    return lines


def describe_in_html(model: DAG) -> str:
    rows = pd.DataFrame(outline(model), columns=OutlineRow._fields).drop(columns="depth").rename(columns=str.title)
    table = rows.to_html(index=False, max_rows=_MOST_OUTLINED, border=0)
    lines = [*list_declarations(model), *([_LEGEND] if _is_fitted(model) else [])]
    legend = "".join(f"<p>{escape(line)}</p>" for line in lines)
    # The classes keep a notebook from reading the text between two dollar signs as a formula.
    return f'<div class="tex2jax_ignore mathjax_ignore"><p><b>{headline(model)}</b></p>{legend}{table}</div>'


def describe_tree(model: DAG, most: int | None = None) -> str:
    """Each latent under its parent, with its class sizes and its most informative columns."""
    rows = outline(model)
    lines = [_LEGEND] if rows and _is_fitted(model) else []
    for row in rows[:most]:
        indent = "  " * min(row.depth, _MOST_DEPTH)
        lines.append(f"{indent}{row.latent}{f', under {row.under}' if row.depth else ''}: {row.states}")
        if row.columns:
            lines.append(f"{indent}  - {row.columns}")
    if most and len(rows) > most:
        lines.append(f"Not shown: {counted(len(rows) - most, 'more latent')}")
    return "\n".join(lines)


def outline(model: DAG) -> list[OutlineRow]:
    """The latents, depth first. The model may be any graph, such as a subgraph or one that is still being built."""
    cards = read_latent_cardinalities(model)
    sizes: dict[Hashable, Floats] = {}
    units: dict[Hashable, str] = {}
    bits: dict[Hashable, float] = {}
    if _is_fitted(model):
        population = PopulationView.of(model)
        sizes = dict(zip(population.names, population.sizes, strict=True))
        units = {population.names[node]: population.unit_in_words(node) for node in population.tree.latents.tolist()}
        bits = dict(zip(population.names, population.bits, strict=True))

    rows = []
    depths: dict[Hashable, int] = {}
    roots = [node for node, n_parents in model.in_degree if n_parents == 0]
    for node in dict.fromkeys(node for root in roots for node in nx.dfs_preorder_nodes(model, root)):
        parent = next(model.predecessors(node), None)
        depths[node] = depths.get(parent, -1) + 1
        if node in cards:
            under = "" if parent is None else shorten(parent)
            columns = _list_columns([child for child in model.successors(node) if child not in cards], bits)
            states = _list_states(cards[node], sizes.get(node), units.get(node, ""))
            rows.append(OutlineRow(shorten(node), under, states, columns, depths[node]))
    return rows


def describe_latents(model: DAG, names: Sequence[Hashable] = ()) -> str:
    """A table per latent, by default from the root down: its class sizes, and its children's distributions."""
    population = PopulationView.of(model)
    latents = [population.schema.number[name] for name in names] or population.tree.latents.tolist()
    parts = [_describe_latent(population, latent) for latent in latents[:_MOST_PROFILES]]
    if rest := [population.names[latent] for latent in latents[_MOST_PROFILES:]]:
        parts.append(f"Not shown: {counted(len(rest), 'more latent')} ({listing(rest)})")
    return "\n\n".join(parts)


def _name_choice(choice: object) -> str:
    """A family or a formula in words."""
    name = str(getattr(choice, "name", choice))
    settings = ["equal variances"] * getattr(choice, "equal_variances", False)
    settings += ["a prior"] * getattr(choice, "has_prior", False)
    return f"{name} with {' and '.join(settings)}" if settings else name


def _describe_curve(growth: Growth) -> str:
    parts = [
        f"{_list_names(growth.waves)} at the times {_list_names(growth.times)}, of degree {growth.degree}",
        counted(growth.random_effects, "random effect"),
    ]
    if growth.growth_covariates is not None:
        parts.append(f"covariates {shorten(growth.growth_covariates, _WORDING_WIDTH)}")
    settings = "covariance_by_class", "residuals_by_class", "equal_residuals", "slopes_by_class"
    return ", ".join(parts + [name.replace("_", " ") for name in settings if getattr(growth, name)])


def _is_fitted(model: DAG) -> bool:
    try:
        read_fit(model)
    except ValueError:
        return False
    return True


def _list_states(card: int, sizes: Floats | None, unit: str) -> str:
    if card == 1:
        return "1 state, so all that it joins are independent"
    if sizes is None or card > MOST_STATES:
        return f"{card:,} states"
    return f"{card} states ({', '.join(f'{size:.0%}' for size in sizes)}{unit})"


def _list_columns(columns: list[Hashable], bits: dict[Hashable, float]) -> str:
    leading = sorted(columns, key=lambda column: -bits.get(column, 0))[:_MOST_COLUMNS]
    shown = [f"{shorten(column)} {bits[column]:.2f}" if bits else shorten(column) for column in leading]
    return ", ".join(shown) + (f", and {len(columns) - len(shown):,} more" if len(columns) > len(shown) else "")


def _list_names(nodes: Sequence[Hashable]) -> str:
    return _list_some(list(map(shorten, nodes)), ", ")


def _list_some(parts: list[str], separator: str) -> str:
    rest = [f"and {len(parts) - _MOST_COLUMNS:,} more"] if len(parts) > _MOST_COLUMNS else []
    return separator.join(parts[:_MOST_COLUMNS] + rest)


def _describe_latent(population: PopulationView, latent: int) -> str:
    classes = population.states(latent)
    children = population.tree.children[latent]
    parent = population.tree.parent[latent]
    shown = most_informative(children, population.bits, MOST_CHILDREN)

    rows = [["class", *map(shorten, classes)], ["size", *_probabilities(population.sizes[latent])]]
    rows += _sizes_by_group(population, latent)
    for child in shown:
        rows += _profile(population, child)
    place = "" if parent == NO_PARENT else f", under {shorten(population.names[parent])}"
    kinds = dict.fromkeys(
        "the mean and standard deviation of each number"
        if population.is_numeric(child)
        else "the probability of each answer"
        for child in shown
    )
    contents = f", and {' and '.join(kinds)} in each class" if kinds else ""
    contents += ", averaged over the covariates" * bool(population.fit.schema.declarations.formulas)
    sizes = f"class sizes as shares{unit}" if (unit := population.unit_in_words(latent)) else "class sizes"
    lines = [f"{shorten(population.names[latent])}{place}: {sizes}{contents}", *_align(rows)]
    if len(shown) < len(children):
        lines.append(f"  These are the {len(shown)} most informative of its {len(children):,} children.")
    if children and len(classes) > 1:
        traits = zip(classes[:MOST_STATES], describe_classes(population, latent), strict=False)
        lines += [f"  About: {describe_topic(population, latent)}", "  Each class against the others:"]
        lines += [f"    {shorten(name)} - {text}" for name, text in traits]
    return "\n".join(lines)


def _sizes_by_group(population: PopulationView, latent: int) -> list[list[str]]:
    schema = population.fit.schema
    groups = schema.groups.labels
    rows = [
        [f"  {shorten(schema.declarations.group)} = {shorten(group)}", *_probabilities(sizes)]
        for group, sizes in zip(groups[:_MOST_GROUPS], population.margins_by_group(latent), strict=False)
    ]
    if len(groups) > len(rows):
        rows.append([f"  and {len(groups) - len(rows):,} more"])
    return rows


def _profile(population: PopulationView, child: int) -> list[list[str]]:
    name = population.names[child]
    wording = population.wording(child)
    table = population.table(child)
    heading = shorten(name) if wording == str(name) else f"{shorten(name)}: {shorten(wording, _WORDING_WIDTH)}"
    rows = [[heading + ("" if population.tree.observed[child] else " (latent)")]]
    if population.is_numeric(child) and (moments := population.moments(child)):
        spread = moments.pooled(population.margins[population.tree.parent[child]])[1]
        for label, values in zip(("  mean", "  sd"), moments, strict=True):
            rows.append([label, *(rounded(value, spread / 10) for value in values)])
        return rows
    for state, probabilities in zip(population.states(child)[:MOST_STATES], table.T, strict=False):
        rows.append([f"  {shorten(state)}", *_probabilities(probabilities)])
    n_hidden = table.shape[1] - MOST_STATES
    if n_hidden > 0:
        rows.append([f"  and {n_hidden:,} more"])
    return rows


def _align(rows: Sequence[Sequence[str]]) -> list[str]:
    label_width = max(len(label) for label, *cells in rows if cells)  # A heading may run on above the numbers.
    width = 2 + max(len(cell) for _, *cells in rows for cell in cells)
    return [f"  {label:<{label_width}}{''.join(c.rjust(width) for c in cells)}".rstrip() for label, *cells in rows]


def _probabilities(values: Floats) -> list[str]:
    return [f"{value:.3f}" for value in values]
