"""What a model declares beyond its tree: families, ties, dependence, groups, covariates, levels and growth."""

from collections.abc import Collection, Hashable, Iterable, Mapping, Set
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from itertools import chain, pairwise
from typing import Any, Self

import networkx as nx
from pgmpy.base import DAG

from ..data.formula_syntax import parse
from ..data.formulas import as_formula, columns_among
from ..families.categorical import Categorical
from ..families.family import Family
from ..families.gaussian import Gaussian
from ..families.predictor import Predictor
from ..families.registry import FAMILIES
from ..support.options import option
from ..support.wording import listing, suggestion
from .growth import Growth

# The graph attribute that holds them, so that pgmpy's own copies of a network keep them.
DECLARATIONS = "declarations"

NodeSets = tuple[tuple[Hashable, ...], ...]
FamilyChoice = str | Family | Mapping[Any, str | Family | None] | None
Formulas = str | Iterable[Hashable] | Mapping[Any, str | Iterable[Hashable] | None] | None


class _Inherited:
    def __repr__(self) -> str:
        return "<inherited>"


# The default of each keyword. It cannot be None, which removes what the keyword had in another model.
INHERITED: Any = _Inherited()


class UnknownFamilyError(ValueError):
    """No family of that name is registered."""


@dataclass(frozen=True, eq=False)
class Declarations:
    """The keywords of `LatentTreeModel`, checked and spelt out by node."""

    families: Mapping[Hashable, Family] = field(default_factory=dict)  # of the columns that are not categorical
    tied: NodeSets = ()
    dependent: NodeSets = ()
    joint: NodeSets = ()
    group: Hashable | None = None
    varying: tuple[Hashable, ...] = ()
    covariates: Mapping[Hashable, str] = field(default_factory=dict)
    direct_effects: Mapping[Hashable, str] = field(default_factory=dict)
    direct_effects_by_class: Mapping[Hashable, str] = field(default_factory=dict)
    nested_in: Hashable | None = None
    waves: tuple[Hashable, ...] = ()
    growth: tuple[Growth, ...] = ()

    def __deepcopy__(self, memo: object) -> Self:
        return self

    @cached_property
    def keywords(self) -> dict[str, Any]:
        """The keywords that declare something."""
        values = {each.name: getattr(self, each.name) for each in fields(self)}
        return {name: value for name, value in values.items() if value not in (None, (), {})}

    @cached_property
    def meaning(self) -> Hashable:
        """A value that is equal for declarations that say the same, in whichever order they list their nodes."""
        formulas = self.covariates, self.direct_effects, self.direct_effects_by_class, self._formulas_of_waves
        return (
            frozenset(self.families.items()),
            *(frozenset((node, parse(text).meaning) for node, text in each.items()) for each in formulas),
            *(frozenset(map(frozenset, sets)) for sets in (self.tied, self.dependent, self.joint)),
            self.group,
            frozenset(self.varying),
            self.nested_in,
            self.waves,
            frozenset(
                (replace(each, growth_covariates=None, slopes_by_class=False), each.slopes_by_class)
                for each in self.growth
            ),
        )

    def updated(self, **changes: Any) -> dict[str, Any]:
        """Return the keywords after `changes`. A dict changes only the nodes that it names, and None removes."""
        keywords = dict(self.keywords)
        for name, change in changes.items():
            if isinstance(change, Mapping) and isinstance(keywords.get(name), Mapping):
                keywords[name] = {**keywords[name], **change}
            elif change is not INHERITED:
                keywords[name] = change
        return keywords

    def renamed(self, names: Mapping[Any, Hashable]) -> "Declarations":
        """Return the same declarations for other `names` of some nodes."""

        def rename(nodes: Iterable[Hashable]) -> tuple[Hashable, ...]:
            return tuple(names.get(node, node) for node in nodes)

        changes: dict[str, Any] = {}
        for keyword, value in self.keywords.items():
            if isinstance(value, Mapping):
                changes[keyword] = dict(zip(rename(value), value.values(), strict=True))
            elif keyword in ("tied", "dependent", "joint"):
                changes[keyword] = tuple(map(rename, value))
            elif keyword in ("varying", "waves"):
                changes[keyword] = rename(value)
            elif keyword == "growth":
                changes[keyword] = tuple(replace(each, waves=rename(each.waves)) for each in value)
        return replace(self, **changes)

    @cached_property
    def numeric(self) -> list[Hashable]:
        """The measurements and counts."""
        return [name for name, family in self.families.items() if family.is_numeric]

    @cached_property
    def counts(self) -> list[Hashable]:
        """The numeric columns that hold whole numbers."""
        return [name for name, family in self.families.items() if family.is_whole]

    @cached_property
    def formulas(self) -> dict[Hashable, str]:
        """The formula of each node that covariates act on."""
        return {**self.covariates, **self.direct_effects, **self.direct_effects_by_class, **self._formulas_of_waves}

    @cached_property
    def _formulas_of_waves(self) -> dict[Hashable, str]:
        return {wave: each.growth_covariates for each in self.growth if each.growth_covariates for wave in each.waves}

    def has_slopes_by_class(self, node: Hashable) -> bool:
        growth = self.growth_of.get(node)
        return node in self.direct_effects_by_class if growth is None else growth.slopes_by_class

    @cached_property
    def growth_of(self) -> dict[Hashable, Growth]:
        """The curve of each column that is a wave of one."""
        return {wave: each for each in self.growth for wave in each.waves}

    @cached_property
    def time_columns(self) -> tuple[Hashable, ...]:
        """The columns that hold the times of any growth curves."""
        return tuple(dict.fromkeys(name for each in self.growth for name in each.time_columns))

    @cached_property
    def sets(self) -> NodeSets:
        """The sets of columns that have one distribution: those that depend on each other, and each curve's waves."""
        return *join_sets(self.dependent), *self.joint, *(each.waves for each in self.growth)

    @cached_property
    def with_one_scale(self) -> NodeSets:
        """The sets of nodes that hold the same kind of values: those that are tied, and each curve's waves."""
        return *self.tied, *(each.waves for each in self.growth)

    @cached_property
    def given_columns(self) -> list[Hashable]:
        """The columns that the likelihood is conditional on. Covariates are named as text."""
        return self.given_among(())

    def given_among(self, columns: Collection[Hashable]) -> list[Hashable]:
        """Return `given_columns` by the names that they have in `columns`, which need not be text."""
        read = (name for formula in dict.fromkeys(self.formulas.values()) for name in columns_among(formula, columns))
        return [
            name for name in dict.fromkeys([self.group, self.nested_in, *read, *self.time_columns]) if name is not None
        ]

    @cached_property
    def beyond_tables(self) -> list[str]:
        """The keywords that make it more than a network with one table for each node."""
        plain = {"tied", "waves", *(() if self.numeric else ["families"])}
        return [name for name in self.keywords if name not in plain]

    @cached_property
    def varying_together(self) -> NodeSets:
        """The sets of nodes that ties, dependence or a curve join, so that all or none of them vary by group."""
        return join_sets((*self.tied, *self.sets))

    def is_chain(self, parents: Mapping[Hashable, Hashable | None]) -> bool:
        """Return whether there are waves, and an edge leads from each to the next. Only then are there transitions."""
        return len(self.waves) > 1 and all(parents.get(after) == before for before, after in pairwise(self.waves))

    def family_of(self, node: Hashable) -> Family:
        return self.families.get(node, _CATEGORICAL)

    def tie_of(self, node: Hashable) -> tuple[Hashable, ...]:
        """Return the nodes that share this one's parameters, itself included."""
        return self._ties.get(node, (node,))

    def with_tied_states(self, parents: Mapping[Hashable, Hashable | None]) -> NodeSets:
        """Return the sets of nodes whose states ties make the same: the tied nodes, and their parents."""
        above = (tuple(parents[node] for node in tie) for tie in self.tied if parents[tie[0]] is not None)
        return join_sets((*self.tied, *above)) if self.tied else ()

    @cached_property
    def _ties(self) -> dict[Hashable, tuple[Hashable, ...]]:
        return {node: tie for tie in self.tied for node in tie}


_CATEGORICAL = Categorical()
NOTHING_DECLARED = Declarations()


def read_declarations(network: "nx.DiGraph[Any]") -> Declarations:
    declarations: Declarations = network.graph.get(DECLARATIONS, NOTHING_DECLARED)
    return declarations


def upper_of(network: DAG) -> Hashable | None:
    """Return the latent of the clusters, if the model has one."""
    return None if read_declarations(network).nested_in is None else network.get_roots()[0]


def check_declarations(network: DAG) -> Declarations:
    """Read the declarations, and raise if an edit of the tree has made them meaningless."""
    declarations = read_declarations(network)
    try:
        declare(network, network.latents, **declarations.keywords)
    except ValueError as error:
        raise ValueError(
            f"The tree has changed, and the model's keywords no longer suit it: {error} "
            "Build a new model from the edges, with the keywords that you want."
        ) from None
    return declarations


def declare(graph: "nx.DiGraph[Any]", latents: Collection[Hashable], **given: Any) -> Declarations:
    """Check the keywords of a model with this graph. Those that are absent or None declare nothing."""
    given = {name: value for name, value in given.items() if value is not None}
    if not given:
        return NOTHING_DECLARED
    leaves = [node for node in graph if node not in latents and not graph.out_degree(node) and graph.in_degree(node)]
    classes = [node for node in graph if node in latents]
    of_rows = [node for node in classes if graph.in_degree(node) or "nested_in" not in given]
    declarations = Declarations(
        read_families(given.get("families"), leaves),
        join_sets(_read_sets("tied", given.get("tied", ()), list(graph), "node")),
        _read_sets("dependent", given.get("dependent", ()), leaves, "column"),
        join_sets(_read_sets("joint", given.get("joint", ()), leaves, "column")),
        _read_column("group", given.get("group")),
        _read_nodes("varying", given.get("varying", ()), [node for node in graph if node not in latents], "column"),
        _read_formulas("covariates", given.get("covariates"), classes, "latent", of_rows),
        _read_formulas("direct_effects", given.get("direct_effects"), leaves, "column"),
        _read_formulas("direct_effects_by_class", given.get("direct_effects_by_class"), leaves, "column"),
        _read_column("nested_in", given.get("nested_in")),
        _read_nodes("waves", given.get("waves", ()), classes, "latent"),
        _read_growth(given.get("growth", ()), leaves),
    )
    _check_growth(declarations, graph)
    _check_sets(declarations, graph, latents)
    _check_given_columns(declarations, graph, latents)
    return declarations if declarations.keywords else NOTHING_DECLARED


def read_families(families: FamilyChoice, columns: Collection[Hashable]) -> dict[Hashable, Family]:
    """Return the family of each of `columns` that is not categorical."""
    if families is None:
        return {}
    by_column = families if isinstance(families, Mapping) else dict.fromkeys(columns, families)
    _read_nodes("families", list(by_column), columns, "column")
    chosen = {name: _read_family(by_column[name]) for name in columns if name in by_column}
    return {name: family for name, family in chosen.items() if family != _CATEGORICAL}


def family_named(name: Any, **settings: Any) -> Family:
    """Return the registered family of this name. A name is only looked up, so a file that holds one runs no code."""
    if not isinstance(name, str) or name not in FAMILIES:
        advice = suggestion(name, FAMILIES) or (
            " To use a family of your own, import the file that registers it, or give that to pgm-hlc as --plugin."
        )
        raise UnknownFamilyError(f"A family must be one of {listing(FAMILIES)}, not {name!r}.{advice}")
    return FAMILIES[name](**settings)


def join_sets(sets: NodeSets) -> NodeSets:
    """Return the sets, with those that overlap made one."""
    graph: nx.Graph[Hashable] = nx.Graph([(first, other) for first, *others in sets for other in others])
    place = {node: number for number, node in enumerate(graph)}
    return tuple(tuple(sorted(found, key=place.__getitem__)) for found in nx.connected_components(graph))


def _as_list(given: Any) -> list[Any]:
    return [given] if isinstance(given, str) or not isinstance(given, Iterable) else list(given)


def _read_family(family: Any) -> Family:
    if family is None:
        return _CATEGORICAL
    if isinstance(family, tuple(FAMILIES.values())):
        return family  # type: ignore[return-value]
    return family_named(family)


def _read_column(argument: str, name: Any) -> Hashable:
    if not isinstance(name, Hashable):
        raise ValueError(f"{option(argument)} must be the name of one column. Combine several into one first.")
    return name


def _read_nodes(argument: str, nodes: Any, known: Collection[Hashable], kind: str) -> tuple[Hashable, ...]:
    names = _as_list(nodes)
    allowed = known if isinstance(known, Set) else set(known)
    for name in names:
        if not isinstance(name, Hashable) or name not in allowed:
            raise ValueError(
                f"{option(argument)} names {name!r}, which is not a {kind} of the model.{suggestion(name, known)}"
            )
    return tuple(dict.fromkeys(names))


def _read_sets(argument: str, sets: Any, known: Collection[Hashable], kind: str) -> NodeSets:
    listed = _as_list(sets)
    if not all(isinstance(each, list | tuple) and len(set(each)) > 1 for each in listed):
        raise ValueError(
            f"{option(argument)} must list sets of two or more {kind}s, such as [('a', 'b')], not {sets!r}."
        )
    allowed = dict.fromkeys(known).keys()  # Once for all sets, of which there may be thousands.
    return tuple(_read_nodes(argument, each, allowed, kind) for each in listed)


def _read_formulas(
    argument: str, formulas: Formulas, known: Collection[Hashable], kind: str, by_default: Collection[Hashable] = ()
) -> dict[Hashable, str]:
    if formulas is None:
        return {}
    if not isinstance(formulas, Mapping):
        if not by_default:
            raise ValueError(f"{option(argument)} must be a dict from {kind} to formula, not {formulas!r}.")
        return dict.fromkeys(by_default, as_formula(formulas))
    _read_nodes(argument, list(formulas), known, kind)
    given = {node: formula for node, formula in formulas.items() if formula is not None}
    return {node: as_formula(given[node]) for node in known if node in given}


def _read_growth(given: Any, columns: Collection[Hashable]) -> tuple[Growth, ...]:
    curves = tuple(_as_list(given))
    if not all(isinstance(each, Growth) for each in curves):
        raise ValueError(f"growth must be a Growth, or a list of them, not {given!r}.")
    waves = [wave for each in curves for wave in each.waves]
    if len(_read_nodes("growth", waves, columns, "column")) < len(waves):
        raise ValueError("A column can be a wave of only one growth curve.")
    return curves


def _check_growth(declared: Declarations, graph: "nx.DiGraph[Any]") -> None:
    constrained = {
        "tied": {*chain(*declared.tied)},
        "dependent": {*chain(*declared.dependent)},
        "joint": {*chain(*declared.joint)},
        "direct_effects": declared.direct_effects,
        "direct_effects_by_class": declared.direct_effects_by_class,
    }
    for growth in declared.growth:
        waves = listing(growth.waves)
        for keyword, nodes in constrained.items():
            if named := [wave for wave in growth.waves if wave in nodes]:
                advice = f" Covariates act on it by {option('growth_covariates')}." * keyword.startswith("direct")
                raise ValueError(f"{option(keyword)} cannot name {listing(named)}, a wave of a growth curve.{advice}")
        if len({next(graph.predecessors(wave)) for wave in growth.waves}) > 1:
            raise ValueError(f"The waves {waves} of a growth curve must be under the same latent.")
        family, *others = set(map(declared.family_of, growth.waves))
        if others:
            raise ValueError(f"The waves {waves} of a growth curve must be of one family.")
        if family.is_numeric and family.with_predictor(Predictor()) is None:
            raise ValueError(f"The waves {waves} cannot follow a growth curve in the {family.name} family.")
        if isinstance(family, Gaussian):
            if family.equal_variances and (growth.residuals_by_class or growth.covariance_by_class):
                raise ValueError(f"The waves {waves} cannot both have equal variances and variances by class.")
            continue
        for setting in ("random_effects", "residuals_by_class", "equal_residuals"):
            if getattr(growth, setting):
                raise ValueError(f"{option(setting)} is for Gaussian waves, and {waves} are {family.name}.")


def _check_sets(declared: Declarations, graph: "nx.DiGraph[Any]", latents: Collection[Hashable]) -> None:
    """Refuse the ties and the dependence that would mean nothing."""
    for tie in declared.tied:
        kinds: dict[str, set[Any]] = {
            "all latents or all columns": {node in latents for node in tie},
            "all roots or none": {graph.in_degree(node) for node in tie},
            "of one family": {declared.family_of(node) for node in tie},
            "under the same covariates": {
                (declared.formulas.get(n), n in declared.direct_effects_by_class) for n in tie
            },
        }
        if unlike := [what for what, found in kinds.items() if len(found) > 1]:
            is_first_wave = not set(declared.waves[:1]).isdisjoint(tie)
            advice = f" The first wave has no transitions to share. Give {option('tied')} anew." * is_first_wave
            raise ValueError(f"The tied nodes {listing(tie)} must be {unlike[0]}.{advice}")
    dependent = {node for each in declared.dependent for node in each}
    if both := [node for each in declared.joint for node in each if node in dependent]:
        raise ValueError(f"Both {option('dependent')} and {option('joint')} name {listing(both)}. Use one of them.")
    for members in (*join_sets(declared.dependent), *declared.joint):
        if len({next(graph.predecessors(node)) for node in members}) > 1:
            raise ValueError(f"The columns {listing(members)} can depend on each other only under the same latent.")
        first, *others = map(declared.family_of, members)
        if first.joined(others, [(0, 1)], is_by_class=True) is None and not set(members).isdisjoint(declared.numeric):
            raise ValueError(
                f"The columns {listing(members)} can depend on each other only if all are Gaussian, with "
                "one prior, or all are categorical or ordinal. Put another latent above them instead."
            )
        affected = [node for node in members if node in declared.formulas]
        if affected and not first.is_numeric:
            raise ValueError(f"{listing(affected)} cannot both have direct effects and depend on other columns.")
        if len({(declared.formulas.get(node), declared.has_slopes_by_class(node)) for node in members}) > 1:
            raise ValueError(f"The columns {listing(members)} covary, and so must all have the same direct effects.")


def _check_given_columns(declared: Declarations, graph: "nx.DiGraph[Any]", latents: Collection[Hashable]) -> None:
    if inside := [name for name in declared.given_among(graph) if name in graph]:
        raise ValueError(
            f"{listing(inside)} cannot be both a node of the model and a group, a cluster, a time or a covariate."
        )
    if declared.varying and declared.group is None:
        raise ValueError(f"{option('varying')} lists the columns that differ by group, so it needs {option('group')}.")
    if both := [name for name in declared.direct_effects if name in declared.direct_effects_by_class]:
        raise ValueError(f"The direct effects on {listing(both)} must be either shared or by class.")
    for name in (name for name in declared.numeric if name in declared.formulas):
        if (family := declared.families[name]).with_predictor(Predictor()) is None:
            raise ValueError(f"Direct effects cannot act on {name!r}, which is of the {family.name} family.")
    group = declared.group
    if group is not None and any(group in columns_among(each, [group]) for each in declared.covariates.values()):
        raise ValueError(f"Class sizes already differ by the group {group!r}. Leave it out of the covariates.")
    if declared.nested_in is not None:
        roots = [node for node, n_parents in graph.in_degree if not n_parents]
        if len(roots) > 1 or roots[0] not in latents or len(latents) < 2:
            raise ValueError(
                f"With {option('nested_in')}, the root is the clusters' latent, and needs a latent below it."
            )
        if roots[0] in declared.waves:
            raise ValueError(f"With {option('nested_in')}, the root is the clusters' latent, and cannot be a wave.")
        if declared.group is not None:
            raise ValueError(f"A multilevel model takes no {option('group')}. Use {declared.group!r} as a covariate.")
