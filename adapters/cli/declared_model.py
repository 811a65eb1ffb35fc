"""The model that the flags of `fit` describe, and the data that it needs."""

from argparse import Namespace
from collections.abc import Collection, Hashable

from pgm_hlc import HLCModel, LatentTreeModel
from pgm_hlc.core.declarations import NOTHING_DECLARED
from pgm_hlc.support.wording import listing, suggestion

from ..model_files.trees import read_declared_tree
from .data import ChosenData, choose, open_source, read_dataset
from .keywords import as_entries, columns_in, read_formulas, read_keywords, read_waves


def read_model_and_data(args: Namespace) -> tuple[LatentTreeModel, ChosenData]:
    """The model is not yet fitted. Of a range of classes, it has the first number."""
    if args.two_step and args.covariates_of:
        raise ValueError("--two-step leaves the covariates out of the model, but --covariates-of puts them in.")
    if args.wave and args.columns and not args.tree:
        raise ValueError("The waves are the columns. Leave out --columns.")
    return _tree_and_data(args) if args.tree else _classes_and_data(args)


def _classes_and_data(args: Namespace) -> tuple[LatentTreeModel, ChosenData]:
    cells, codebook = open_source(args)
    formulas, waves = read_formulas(cells, args, NOTHING_DECLARED), read_waves(cells, args)
    leaves = list(dict.fromkeys(name for wave in waves for name in wave))
    dataset = read_dataset(args, cells, choose(cells, codebook, args, leaves, columns_in(formulas)), leaves)
    n_classes, n_upper = (each[0] if isinstance(each, range) else each for each in (args.classes, args.upper_classes))
    if not waves:
        latents = LatentTreeModel.latent_class(dataset.items, n_classes).latents
        bare = LatentTreeModel.latent_class(
            dataset.items, n_classes, upper_classes=n_upper, nested_in=dataset.roles.nested_in
        )
        _require_latents(args, bare.latents)
        keywords = read_keywords(args, dataset, formulas, NOTHING_DECLARED, list(latents))
        return _narrowed(
            LatentTreeModel.latent_class(dataset.items, n_classes, upper_classes=n_upper, **keywords)
        ), dataset
    if n_upper or dataset.roles.nested_in:
        raise ValueError("A chain of waves has no latent for clusters. Give the whole tree with --tree.")
    latents = LatentTreeModel.latent_transition(waves, n_classes).latents
    _require_latents(args, latents)
    keywords = read_keywords(args, dataset, formulas, NOTHING_DECLARED, list(latents))
    chain = LatentTreeModel.latent_transition(waves, n_classes, args.same_items, args.same_transitions, **keywords)
    return _narrowed(chain), dataset


def _tree_and_data(args: Namespace) -> tuple[LatentTreeModel, ChosenData]:
    if args.upper_classes or args.same_transitions or not args.same_items:
        raise ValueError(
            "--upper-classes, --same-transitions and --no-same-items are for --classes. A tree gives its latents' "
            "numbers of states itself, and --tied makes its nodes share parameters."
        )
    if args.columns:
        raise ValueError("The leaves of --tree are the columns. Leave out --columns, and edit the tree.")
    tree, saved = read_declared_tree(args.tree, args.name_prefix)
    _require_latents(args, tree.latents)
    leaves = [node for node, n_children in tree.out_degree if n_children == 0]
    cells, codebook = open_source(args)
    formulas = read_formulas(cells, args, saved)
    choice = choose(cells, as_entries(saved) | codebook, args, leaves, columns_in(formulas))
    dataset = read_dataset(args, cells, choice, leaves)
    of_rows = [node for node in tree.latents if tree.in_degree(node) or not dataset.roles.nested_in]
    keywords = read_keywords(args, dataset, formulas, saved, of_rows)
    waves = [latent for wave in args.wave for latent in wave] or saved.waves
    return _narrowed(LatentTreeModel(tree, latent_card=tree.latent_card, waves=waves, **keywords)), dataset


def _require_latents(args: Namespace, latents: Collection[Hashable]) -> None:
    """The model would blame `covariates`, the one keyword that two flags fill."""
    for name in (name for name, *_ in args.covariates_of if name not in latents):
        raise ValueError(
            f"--covariates-of starts with a latent, not {name!r}.{suggestion(name, latents)} "
            f"The model has {listing(sorted(latents, key=str))}."
        )


def _narrowed(model: LatentTreeModel) -> LatentTreeModel:
    return model if model.declarations.beyond_tables else HLCModel.from_network(model)
