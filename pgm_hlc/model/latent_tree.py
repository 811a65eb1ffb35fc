"""The general model: a pgmpy graph that knows what it declares, and works in time linear in its size."""

from __future__ import annotations

from collections.abc import Hashable, Iterable, Mapping
from dataclasses import fields
from typing import TYPE_CHECKING, Any, Self, overload

import networkx as nx
import pandas as pd
from pgmpy.factors.discrete import TabularCPD
from pgmpy.parameter_estimator import DiscreteParameterEstimator

from ..core.declarations import (
    DECLARATIONS,
    INHERITED,
    Declarations,
    FamilyChoice,
    Formulas,
    declare,
    read_declarations,
)
from ..core.entries import CATEGORIES, EARLIER_FIT, adopt_entries, copy_entries
from ..core.growth import Growth
from ..core.pgmpy_io import (
    LATENT_CARD,
    Cpd,
    check_cpd_kind,
    check_nodes,
    find_beyond_tables,
    read_fit,
    read_latent_card,
    read_latent_cardinalities,
)
from ..core.provenance import read_record
from ..core.record import FitRecord
from ..data.parts import Data, as_dataset
from ..data.sample import LocalData, Sample, as_frame, as_sample
from ..data.weights import Weights, WeightType
from ..estimators.base import TreeEstimator
from ..estimators.global_search import GlobalSearchEM
from ..estimators.tree_em import remembered_em
from ..families.specification import Specification
from ..support.arguments import read_count
from ..support.atomic import FilePath
from ..support.wording import listing
from . import description, formats, graphs, imputation, inheritance, layouts, naming, ordering, prediction, simulation
from .conditioning import tables_given
from .evidence import Assignment, read_specification
from .graphs import DependenceGraph, Edges
from .summary import Summary, describe_in_html, describe_model, headline, summarize

if TYPE_CHECKING:
    from .hlc import HLCModel

Sets = Iterable[Iterable[Hashable]] | None


class LatentTreeModel(DependenceGraph):
    """A tree of discrete latents over columns of any family, with ties, groups, covariates or two levels.

    A model that comes down to one table for each node is built as the subclass `HLCModel`.

    Parameters
    ----------
    ebunch
        The (parent, child) edges, or a directed graph. No node may have two parents. Another model passes on all but
        its estimates. A keyword then replaces only itself, a dict only the nodes that it names, and None removes.
    latents
        The latent nodes. By default, those that a pgmpy graph marks, or else all nodes that have children.
    exposures, outcomes, roles
        As in pgmpy.
    latent_card
        The number of states of every latent, or a dict with that of some. The others keep theirs, or else get 2.
    families
        "categorical", "ordinal", "gaussian", "poisson", a `Gaussian` or a family that you registered, for all columns
        or in a dict for some.
    tied
        Sets of nodes that share their parameters.
    dependent
        Sets of columns under one latent, in which each pair has one association, or one covariance, for all classes.
    joint
        Such sets with a free joint table, or their own covariances, in each class.
    group
        A column of the data by which the class sizes differ. The likelihood is conditional on it.
    varying
        The columns whose profiles differ by group too.
    covariates
        A formula that predicts the classes of every latent, or a dict with that of some.
    direct_effects, direct_effects_by_class
        A dict from a column to a formula. The classes share its slopes, or each has its own.
    nested_in
        A column of the data that puts the rows into clusters. The root then has one class for a whole cluster.
        Another model whose root has columns, was learned or has named classes gets a new root for that, "Upper".
    waves
        Latents that measure the same classes in turn, and so number them alike. If edges join them into a chain, the
        tree is rooted so that those lead from each wave to the next.
    growth
        A `Growth`, or a list of them: columns that follow a curve over time within each class.

    Examples
    --------
    >>> LatentTreeModel([("H", "a"), ("H", "b"), ("H", "bmi")], latent_card=3, families={"bmi": "gaussian"})
    <LatentTreeModel: 1 latent, 3 columns, not fitted>
    """

    # The CPDs of the model that this one was built from, which lend names, orders and steps to the first fit.
    _inherited: Mapping[Hashable, Cpd]

    def __init__(
        self,
        ebunch: Edges | nx.DiGraph[Any] | None = None,
        latents: Iterable[Hashable] | None = None,
        exposures: Iterable[Hashable] | None = None,
        outcomes: Iterable[Hashable] | None = None,
        roles: Mapping[str, Iterable[Hashable]] | None = None,
        latent_card: int | Mapping[Any, int] | None = None,
        *,
        families: FamilyChoice = INHERITED,
        tied: Sets = INHERITED,
        dependent: Sets = INHERITED,
        joint: Sets = INHERITED,
        group: Hashable | None = INHERITED,
        varying: Iterable[Hashable] | None = INHERITED,
        covariates: Formulas = INHERITED,
        direct_effects: Mapping[Any, str | None] | None = INHERITED,
        direct_effects_by_class: Mapping[Any, str | None] | None = INHERITED,
        nested_in: Hashable | None = INHERITED,
        waves: Iterable[Hashable] | None = INHERITED,
        growth: Growth | Iterable[Growth] | None = INHERITED,
    ) -> None:
        super().__init__()
        self.cpds: list[Any] = []
        if ebunch is not None:
            graphs.add_graph(self, graphs.read_forest(ebunch))
        for role, nodes in {"exposures": exposures, "outcomes": outcomes, **(roles or {})}.items():
            self.with_role(role, self._known_nodes(nodes or (), role), inplace=True)
        if latents is None:
            latents = self.latents or [node for node, n_children in self.out_degree if n_children]
        self.latents: set[Hashable] = set(self._known_nodes(latents, "latents"))
        is_level_new = nested_in not in (None, INHERITED) and self.declarations.nested_in is None
        if is_level_new and isinstance(ebunch, LatentTreeModel):
            inheritance.add_level(self)
        graphs.note_latent_cards(self, getattr(ebunch, "cpds", ()))
        nx.set_node_attributes(self, read_latent_card(latent_card, self.latents), LATENT_CARD)
        keywords = self.declarations.updated(
            families=families,
            tied=tied,
            dependent=dependent,
            joint=joint,
            group=group,
            varying=varying,
            covariates=covariates,
            direct_effects=direct_effects,
            direct_effects_by_class=direct_effects_by_class,
            nested_in=nested_in,
            waves=waves,
            growth=growth,
        )
        if waves is not INHERITED:
            keywords["waves"] = declare(self, self.latents, waves=waves).waves
            graphs.point_forward(self, keywords["waves"], has_upper=keywords.get("nested_in") is not None)
        declarations = declare(self, self.latents, **keywords)
        if tied is not None:
            inheritance.warn_of_untied_waves(self.declarations, declarations)
        self.graph.pop(DECLARATIONS, None)
        if declarations.keywords:
            self.graph[DECLARATIONS] = declarations
        self._inherited = inheritance.inherit(self, ebunch)
        self._choose_class()

    def _choose_class(self) -> None:
        """Make a model with one table for each node an `HLCModel`, however it was built. No other code chooses."""
        from .hlc import HLCModel

        keywords = find_beyond_tables(self)
        if keywords and isinstance(self, HLCModel):
            raise ValueError(
                f"An HLCModel is one table for each node. For a model with {listing(keywords)}, use LatentTreeModel."
            )
        # networkx copies a graph into an empty one of its class, so an empty model cannot tell yet.
        if not keywords and type(self) is LatentTreeModel and len(self):
            self.__class__ = HLCModel

    @classmethod
    def latent_class(
        cls,
        columns: Iterable[Hashable],
        n_classes: int,
        name: Hashable | None = None,
        *,
        upper_classes: int | None = None,
        **keywords: Any,
    ) -> Self:
        """A latent class model: one latent over all `columns`.

        Parameters
        ----------
        columns
            The observed nodes.
        n_classes
            The latent's number of states.
        name
            The latent's name. By default it is "Class", with underscores added if a column has that name.
        upper_classes
            With `nested_in`, the number of classes of clusters. Their latent is named "Upper".
        **keywords
            Those of `LatentTreeModel`, from `families` on.

        Returns
        -------
        LatentTreeModel
            The model, not yet fitted.

        Examples
        --------
        >>> LatentTreeModel.latent_class(["a", "b", "c"], n_classes=2).latent_card
        {'Class': 2}
        """
        edges, cards = layouts.latent_class(columns, n_classes, name, upper_classes, keywords.get("nested_in"))
        return cls(edges, latent_card=cards, **keywords)

    @classmethod
    def latent_transition(
        cls,
        waves: Iterable[Iterable[Hashable]],
        n_classes: int,
        same_items: bool = True,
        same_transitions: bool = False,
        **keywords: Any,
    ) -> Self:
        """A latent transition model: a chain of latents "Class1", "Class2", ..., one for each wave.

        Parameters
        ----------
        waves
            The columns of each wave, with the same questions in the same order.
        n_classes
            The number of classes. A class means the same in every wave.
        same_items
            Whether a class answers each question alike in all waves.
        same_transitions
            Whether all steps share one transition table.
        **keywords
            Those of `LatentTreeModel`, from `families` on.

        Returns
        -------
        LatentTreeModel
            The model, not yet fitted.

        Examples
        --------
        >>> LatentTreeModel.latent_transition([["a1", "b1"], ["a2", "b2"]], 3).latent_card
        {'Class1': 3, 'Class2': 3}
        """
        edges, latents, tied = layouts.latent_transition(waves, same_items, same_transitions)
        tied += keywords.pop("tied", None) or ()
        return cls(edges, latent_card=read_count("n_classes", n_classes), tied=tied, waves=latents, **keywords)

    @classmethod
    def latent_growth(
        cls,
        waves: Iterable[Hashable],
        n_classes: int,
        times: Iterable[Any] | None = None,
        degree: int = 1,
        random_effects: int = 0,
        **keywords: Any,
    ) -> Self:
        """A growth mixture model: one latent, in whose classes a repeated measure follows a curve over time.

        Parameters
        ----------
        waves
            The columns of the measure. They are Gaussian, unless `families` says otherwise.
        n_classes
            The number of classes.
        times
            The time of each wave, by default 0, 1, 2, ... If they differ by row, each wave's column of times.
        degree
            That of the curve, which is a polynomial.
        random_effects
            How many growth factors vary within a class: 0 for latent class growth, 2 for a random intercept and slope.
        **keywords
            The other settings of `Growth`, and the keywords of `latent_class`.

        Returns
        -------
        LatentTreeModel
            The model, not yet fitted.

        Examples
        --------
        >>> LatentTreeModel.latent_growth(["y1", "y2", "y3", "y4"], 3, times=[0, 1, 2, 4], random_effects=2)
        <LatentTreeModel: 1 latent, 4 columns, not fitted>
        """
        settings = {each.name: keywords.pop(each.name) for each in fields(Growth) if each.name in keywords}
        growth = Growth(waves, times, degree, random_effects, **settings)  # type: ignore[arg-type]
        families = keywords.pop("families", None) or {}
        if isinstance(families, Mapping):
            families = {**dict.fromkeys(growth.waves, "gaussian"), **families}
        return cls.latent_class(growth.waves, n_classes, families=families, growth=growth, **keywords)

    @classmethod
    def from_network(cls, network: nx.DiGraph[Any]) -> Self:
        """Copy a tree-shaped network, with its CPDs.

        Parameters
        ----------
        network
            A pgmpy network or a directed graph. If it marks no latents, its internal nodes are latent.

        Returns
        -------
        LatentTreeModel
            A model that shares nothing with `network`.
        """
        model = cls(network)
        model.add_cpds(*(cpd.copy() for cpd in getattr(network, "cpds", ()) if cpd.variable in network))
        return model

    @property
    def latent_card(self) -> dict[Hashable, int]:
        """The number of states of each latent: that of its CPD, or else the declared one, or else 2."""
        return read_latent_cardinalities(self)

    @property
    def states(self) -> dict[Hashable, list[Any]]:
        """The classes of each latent and the labels of each discrete column, as in pgmpy. It is empty before a fit."""
        if all(isinstance(cpd, TabularCPD) for cpd in self.cpds):
            return {node: list(names) for cpd in self.cpds for node, names in cpd.state_names.items()}
        states = read_fit(self).schema.states
        numeric = set(self.declarations.numeric)
        return {node: list(states[node]) for node in self if node not in numeric}

    @property
    def declarations(self) -> Declarations:
        """The keywords from `families` on, checked and spelt out by node."""
        return read_declarations(self)

    @property
    def specification(self) -> Specification:
        """What the last fit estimated: the blocks of parameters, which of them were fixed, and the prior."""
        return read_specification(self)

    @property
    def fit_record(self) -> FitRecord | None:
        """How the model was fitted. It is None before a fit, and once a table has been replaced."""
        return read_record(self)

    def summary(self) -> Summary:
        """Describe the model. `str(model)` is the tree alone.

        Returns
        -------
        Summary
            The tree as text and, once fitted, each latent's class sizes and profiles.
        """
        return summarize(self)

    def describe(self, latent: Hashable | None = None) -> pd.DataFrame:
        """Say in words what each latent is about, and what sets each of its classes apart.

        Parameters
        ----------
        latent
            One latent, or by default all.

        Returns
        -------
        DataFrame
            A row per (latent, class), with its `share`. `about` has the wording of the latent's three most informative
            columns, and `traits` those in which the class differs most from the other classes.
        """
        return description.describe(self, latent)

    def __eq__(self, other: object) -> bool:
        """Models are equal if they differ at most in their estimates. With another graph, pgmpy compares the edges."""
        return self._structure() == other._structure() if isinstance(other, LatentTreeModel) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._structure())

    def _structure(self) -> Hashable:
        return (
            frozenset((node, frozenset(roles or ())) for node, roles in self.nodes(data="roles")),
            frozenset(self.edges),
            frozenset(self.latent_card.items()),
            self.declarations.meaning,
        )

    def __repr__(self) -> str:
        return f"<{headline(self)}>"

    def __str__(self) -> str:
        return describe_model(self)

    def _repr_html_(self) -> str:
        return describe_in_html(self)

    def add_cpds(self, *cpds: TabularCPD) -> None:
        """Add CPDs, each replacing any that its node already has.

        Parameters
        ----------
        *cpds
            The tables. One that you wrote is not fixed, has no prior, and leaves the model with no `fit_record`.
        """
        for cpd in cpds:
            check_cpd_kind(self, cpd)
            self._known_nodes(cpd.variables, f"The CPD for {cpd.variable!r}")
        by_node = {cpd.variable: cpd for cpd in (*self.cpds, *cpds)}
        self.cpds = list(by_node.values())
        graphs.note_latent_cards(self, cpds)
        self._inherited = {node: cpd for node, cpd in self._inherited.items() if node not in by_node}
        if cpds:
            self.graph.pop(CATEGORIES, None)
        if EARLIER_FIT in self.graph and self.fit_record is not None:
            del self.graph[EARLIER_FIT]
        self._choose_class()

    def get_cpds(self, node: Hashable | None = None) -> Any:
        """The fitted distributions, as in pgmpy.

        Parameters
        ----------
        node
            One node, or by default all.

        Returns
        -------
        CPD, list or None
            `TabularCPD`s if the model is one table for each node. Otherwise read-only ones, with `to_dataframe()`.
        """
        if node is None:
            return self.cpds
        check_nodes(self, [node], "node")
        return next((cpd for cpd in self.cpds if cpd.variable == node), None)

    def parameters(self) -> pd.DataFrame:
        """All estimates, in the data's own units.

        Returns
        -------
        DataFrame
            A row for each `node`, `parent_state` and `state`, with its `estimate`. Where the model needs them, `group`
            names a group, `kind` tells probabilities from means, variances, covariances, intercepts, effects,
            associations and slopes, and `term` names a slope's covariate.
            Under covariates, a probability is that at their means, without any wild values.
        """
        return read_fit(self).parameters()

    def to_network(self, given: Assignment | None = None) -> HLCModel:
        """The discrete network for one group and one set of covariates, on which all of pgmpy works.

        Parameters
        ----------
        given
            A value for the group's column and for each covariate.

        Returns
        -------
        HLCModel
            The distribution of one such row. Dependent items hang from a latent that is named after them.
        """
        from .hlc import HLCModel

        values = {} if given is None else dict(given.items())
        return copy_entries(self, HLCModel.from_tables(*tables_given(read_fit(self), values)))

    def rename_classes(
        self, names: Iterable[Hashable] | Mapping[Any, Hashable], latent: Hashable | None = None
    ) -> Self:
        """Name the classes of a fitted model. A refit gives each name to the class that is most like its old one.

        Parameters
        ----------
        names
            A name for each class in order, or a dict from some classes to their new names.
        latent
            Which latent, if the model has several that differ in meaning. Waves and tied latents change together.

        Returns
        -------
        LatentTreeModel
            A new model with the same distribution and the same record.

        Examples
        --------
        >>> from pgm_hlc import datasets
        >>> data = datasets.load("values")
        >>> model = LatentTreeModel.latent_class(list("ABCD"), 2).fit(data).rename_classes(["Loyal", "Principled"])
        >>> model.predict_probability(data).columns.tolist()
        ['Class_Loyal', 'Class_Principled']
        """
        return naming.rename_classes(self, names, latent)

    def reorder_classes(self, order: Iterable[Hashable], latent: Hashable | None = None) -> Self:
        """Put the classes of a fitted model in another order, which a refit keeps.

        Parameters
        ----------
        order
            All classes, in their new order. Names move with their classes, and if none has one they are numbered anew.
        latent
            As for `rename_classes`.

        Returns
        -------
        LatentTreeModel
            A new model with the same distribution and the same record.
        """
        return naming.reorder_classes(self, order, latent)

    def order_classes(self) -> Self:
        """Put the classes of latents over scales and numbers in the order of their answers, as the tree search does.

        Returns
        -------
        LatentTreeModel
            A new model with the same distribution. The root's classes rise with the mean answer, allowing for
            reverse-keyed items, and each other latent runs the same way as its parent.
        """
        return ordering.order_classes(self)

    def rename_latents(self, mapping: Mapping[Any, Hashable]) -> Self:
        """Give latents other names.

        Parameters
        ----------
        mapping
            A dict from some latents to their new names.

        Returns
        -------
        LatentTreeModel
            A new model with the same distribution and the same record.
        """
        return naming.rename_latents(self, mapping)

    def copy(self) -> Self:
        """Copy the model.

        Returns
        -------
        LatentTreeModel
            An independent model, with the CPDs, the record of the fit and all attributes of the graph.
        """
        model = type(self)()
        graphs.add_graph(model, self)
        model.cpds = [cpd.copy() for cpd in self.cpds if cpd.variable in self]
        model._inherited = self._inherited
        return model

    def to_networkx(self) -> nx.DiGraph[Hashable]:
        """The tree as a plain graph, which networkx can write as GraphML, GEXF or GML.

        Returns
        -------
        networkx.DiGraph
            Its nodes have the attributes `latent` and, if known, `n_states`. It holds no tables.
        """
        return graphs.to_networkx(self)

    def fit(
        self,
        data: Data,
        estimator: DiscreteParameterEstimator | None = None,
        sample_weight: Weights = None,
        *,
        weight_type: WeightType = None,
    ) -> Self:
        """Estimate all CPDs. Gaps are summed out.

        Parameters
        ----------
        data
            A DataFrame, a `Sample` or distributed data, with a column for each observed node.
        estimator
            By default `GlobalSearchEM`, with the fixed tables and the prior of the model's last fit. An estimator that
            you pass states its own.
        sample_weight
            A column name, or a weight per row.
        weight_type
            "frequency" or "sampling", as in `Sample`. The record of the fit keeps it for later analyses.

        Returns
        -------
        LatentTreeModel
            The model itself, which now has a `specification` and a `fit_record`.

        Examples
        --------
        >>> from pgm_hlc import datasets
        >>> model = LatentTreeModel.latent_class(list("ABCD"), 2).fit(datasets.load("values"))
        >>> print(model.fit_record)
        Fitted to 216 rows.
        """
        if weight_type is not None:
            data = as_dataset(data, sample_weight, weight_type)
            sample_weight = None
        if estimator is None:
            estimator = GlobalSearchEM(remembered_em(self))
        elif not isinstance(estimator, DiscreteParameterEstimator):
            raise TypeError(f"estimator must be an instance, such as GlobalSearchEM() or TreeEM(), not {estimator!r}.")
        elif not isinstance(estimator, TreeEstimator):  # pgmpy's own know neither declarations nor samples
            if keywords := self.declarations.keywords:
                raise ValueError(f"{type(estimator).__name__} would ignore {listing(keywords)}. Use GlobalSearchEM.")
            if isinstance(data, Sample):
                sample = as_sample(data, sample_weight)
                data = sample.frame
                sample_weight = sample.weights
        estimator.fit(self, data, sample_weight=sample_weight)
        self.add_cpds(*estimator.parameters_)
        return adopt_entries(self, data)

    def predict(self, data: LocalData, *, stochastic: bool = False, seed: int | None = None) -> pd.DataFrame:
        """Fill the gaps, and the nodes that have no column, with their jointly most probable states.

        For a latent transition model these are each row's most probable path.

        Parameters
        ----------
        data
            A DataFrame or a `Sample`, with a column for some of the nodes, and for any group, cluster or covariate.
        stochastic, seed
            Whether to draw the states from their posterior instead, and the seed of the draws.

        Returns
        -------
        DataFrame
            The model's columns of `data` and then the other nodes, on the index of `data`. A measurement or a count
            gets its mean in the chosen class.
        """
        return prediction.predict(self, data, stochastic, seed)

    def predict_probability(self, data: LocalData) -> pd.DataFrame:
        """Each row's posterior for every node that has no column in `data`.

        Parameters
        ----------
        data
            A DataFrame or a `Sample`. A column whose name looks like a misspelling of an absent node is refused.

        Returns
        -------
        DataFrame
            A column `<node>_<state>` for each state of those nodes, on the index of `data`.
        """
        return prediction.predict_probability(self, data)

    def classify(self, data: LocalData) -> pd.DataFrame:
        """Each row's most probable class of each latent, taken singly.

        Parameters
        ----------
        data
            A DataFrame or a `Sample`, with a column for each observed node.

        Returns
        -------
        DataFrame
            A column per latent, on the index of `data`. A row with no answer has gaps, and a warning counts such rows.

        Examples
        --------
        >>> from pgm_hlc import datasets
        >>> data = datasets.load("values")
        >>> LatentTreeModel.latent_class(list("ABCD"), 2).fit(data).classify(data)["Class"].value_counts().tolist()
        [145, 71]
        """
        return prediction.classify(self, data)

    @overload
    def impute(self, data: LocalData, *, means: bool = False) -> pd.DataFrame: ...

    @overload
    def impute(self, data: LocalData, *, n_draws: int, seed: int | None = None) -> list[pd.DataFrame]: ...

    def impute(
        self, data: LocalData, *, means: bool = False, n_draws: int | None = None, seed: int | None = None
    ) -> pd.DataFrame | list[pd.DataFrame]:
        """Fill each gap with its posterior mode or, if it is ordinal, median. Measurements and counts get the mean.

        Parameters
        ----------
        data
            A DataFrame or a `Sample`, with a column for each observed node.
        means
            Whether every column whose labels are numbers gets the mean too, which has the least squared error.
        n_draws, seed
            How many completed tables to draw from the posterior instead, and the seed of the draws.

        Returns
        -------
        DataFrame or list of DataFrame
            A copy of the frame, or a list of `n_draws` copies. A dtype changes only if it cannot hold the guesses.

        Examples
        --------
        >>> from pgm_hlc import datasets
        >>> model = LatentTreeModel.latent_class(list("ABCD"), 2).fit(datasets.load("values"))
        >>> model.impute(pd.DataFrame({"A": 2, "B": [2, 1], "C": [2, 1], "D": float("nan")}))["D"].tolist()
        [2.0, 1.0]
        """
        return imputation.impute(self, data, means, n_draws, seed)

    def gap_posteriors(self, data: LocalData) -> dict[Hashable, pd.DataFrame]:
        """The posterior of every gap, given the rest of its row.

        Parameters
        ----------
        data
            A DataFrame or a `Sample`, with a column for each observed node.

        Returns
        -------
        dict of DataFrame
            For each column with gaps, a row per gap on the index of `data`. It holds the probability of each state or,
            for a measurement or a count, the `mean` and the `variance`.
        """
        return imputation.gap_posteriors(self, data)

    def mask_unseen(self, data: LocalData) -> pd.DataFrame:
        """Turn the labels that an observed node lacks into gaps, so that every row can be scored.

        Parameters
        ----------
        data
            A DataFrame or a `Sample`.

        Returns
        -------
        DataFrame
            A copy of the frame, with those gaps.
        """
        return read_fit(self).schema.reader.mask_unseen(as_frame(data))

    def simulate(
        self,
        n_samples: int | None = None,
        *,
        evidence: Assignment | None = None,
        include_latents: bool = False,
        seed: int | None = None,
        given: LocalData | None = None,
    ) -> pd.DataFrame:
        """Draw rows from the model.

        Parameters
        ----------
        n_samples, include_latents, seed
            The number of rows, by default 10, whether the latents get columns, and the seed of the draws.
        evidence
            The values that some nodes have in every row. Draws given them are exact, however unlikely they are.
        given
            In place of `n_samples`, a frame with the group, the cluster and the covariates of each row to draw.
            Without it, groups are drawn in their fitted shares, or from their posterior given `evidence`.

        Returns
        -------
        DataFrame
            The nodes in the model's order, and then the columns that it is conditional on.
        """
        return simulation.simulate(self, n_samples, evidence, include_latents, seed, given)

    def save(self, filename: FilePath, filetype: str = "json") -> None:
        """Write the model atomically.

        Parameters
        ----------
        filename
            `.json` is lossless. `.bif`, `.net`, `.uai`, `.xdsl` and `.xmlbif` are pgmpy's formats, which keep neither
            the specification nor the record of the fit.
        filetype
            As in pgmpy, the format if the name has none of these extensions.
        """
        formats.write(self, filename, filetype)

    @classmethod
    def load(cls, filename: FilePath, filetype: str = "json", state_name_type: type | None = None) -> Self:
        """Read what `save` wrote.

        Parameters
        ----------
        filename, filetype
            As for `save`.
        state_name_type
            As in pgmpy, it converts the states in a BIF file.

        Returns
        -------
        LatentTreeModel
            The model, as an `HLCModel` if it is one table for each node. If the file marks no latents, the internal
            nodes are latent.
        """
        network = formats.read(filename, filetype, LatentTreeModel, state_name_type or str)
        return network if isinstance(network, cls) else cls.from_network(network)

    def _known_nodes(self, nodes: Iterable[Hashable], argument: str) -> list[Hashable]:
        names: list[Hashable] = [nodes] if isinstance(nodes, str) else list(nodes)
        check_nodes(self, names, argument)
        return names
