"""The trees of the usual models."""

from collections.abc import Collection, Hashable, Iterable
from itertools import pairwise

from ..core.questions import match_by_name
from ..support.arguments import read_count
from ..support.limits import check_n_nodes
from ..support.options import option
from ..support.wording import listing

EdgeList = list[tuple[Hashable, Hashable]]


def latent_class(
    columns: Iterable[Hashable],
    n_classes: int,
    name: Hashable | None,
    upper_classes: int | None,
    nested_in: Hashable | None,
) -> tuple[EdgeList, dict[Hashable, int]]:
    """The edges, and the latents' numbers of states."""
    columns = _read_columns("columns", columns)
    if name is None:
        name = _unused("Class", columns)
    elif name in columns:
        raise ValueError(f"name={name!r} is also one of the columns. Give the latent another name.")
    edges = [(name, column) for column in columns]
    cards = {name: read_count("n_classes", n_classes)}
    if (upper_classes is None) != (nested_in is None):
        raise ValueError(f"A multilevel model needs both {option('nested_in')} and {option('upper_classes')}.")
    if upper_classes is None:
        return edges, cards
    upper = name_upper([*columns, name])
    return [(upper, name), *edges], {upper: read_count("upper_classes", upper_classes), **cards}


def latent_transition(
    waves: Iterable[Iterable[Hashable]], same_items: bool, same_transitions: bool
) -> tuple[EdgeList, list[Hashable], list[Iterable[Hashable]]]:
    """The edges, the latent of each wave, and the ties."""
    listed = [_read_columns("Each of waves", wave) for wave in waves]
    columns = [column for wave in listed for column in wave]
    if len(listed) < 2 or len({len(wave) for wave in listed}) > 1:
        sizes = listing([len(wave) for wave in listed])
        raise ValueError(
            f"{option('waves')} must be two or more lists with a column for each question, "
            f"but their lengths are {sizes}."
        )
    if len(set(columns)) < len(columns):
        repeated = {name for name in columns if columns.count(name) > 1}
        raise ValueError(f"{option('waves')} names {listing(repeated)} more than once.")
    for wave in listed[1:]:
        if (matched := match_by_name(wave, listed[0])) != wave:
            raise ValueError(
                f"{option('waves')} pairs questions by their place, but has {listing(wave)} in another order than "
                f"{listing(listed[0])}. List them as {listing(matched)}."
            )
    latents = [_unused(f"Class{number}", columns) for number in range(1, len(listed) + 1)]
    edges = [(latent, column) for latent, wave in zip(latents, listed, strict=True) for column in wave]
    tied: list[Iterable[Hashable]] = list(zip(*listed, strict=True)) if same_items else []
    if same_transitions and len(latents) > 2:
        tied.append(latents[1:])
    return [*pairwise(latents), *edges], latents, tied


def name_upper(taken: Collection[Hashable]) -> Hashable:
    """The name of a new latent for the clusters."""
    return _unused("Upper", taken)


def _read_columns(argument: str, columns: Iterable[Hashable]) -> list[Hashable]:
    if isinstance(columns, str) or not (columns := list(columns)):
        raise ValueError(f"{argument} must be a list of at least one column name, not {columns!r}.")
    check_n_nodes(len(columns) + 1)
    return columns


def _unused(name: str, taken: Collection[Hashable]) -> Hashable:
    while name in taken:
        name += "_"
    return name
