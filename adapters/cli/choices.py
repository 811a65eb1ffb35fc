"""The flags that say what columns are, as entries over those of the codebook."""

import fnmatch
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import replace

from pgm_hlc.data.formulas import as_formula
from pgm_hlc.families.registry import FAMILIES
from pgm_hlc.support.wording import listing, suggestion

from ..tables.answers import as_label, meaning
from ..tables.cells import TableCells
from ..tables.codebook import Codebook, Entry, Layout
from ..tables.columns import SourceColumn
from ..tables.roles import Roles

# A column with more different cells than this is on no scale.
_MOST_POINTS = 200


def with_options(args: Namespace, **options: object) -> Namespace:
    """Return a copy of `args`, as if the command had been given these too."""
    return Namespace(**vars(args) | options)


def with_weight(cells: TableCells, codebook: Codebook, args: Namespace) -> Codebook:
    """`--weight` and `--weight-type`. A file of patterns and their counts can have no other weight."""
    earlier = [name for name in codebook.named("weight") if args.weight not in (None, name)]
    if any(cells.entries.get(name, Entry()).weight_type for name in earlier):
        raise ValueError(f"{cells.source} already gives each row a weight. Leave out --weight.")
    weights = codebook.named("weight") if args.weight is None else [args.weight]
    if args.weight_type and not weights:
        raise ValueError("--weight-type is the type of a weight, but no column is one. Name it with --weight.")
    cells.require(weights)
    entries = dict.fromkeys(earlier, Entry(role="left out", reason="another column is the weight"))
    return codebook | Codebook(
        entries=entries | dict.fromkeys(weights, Entry(role="weight", weight_type=args.weight_type))
    )


def choose_roles(cells: TableCells, roles: Roles, args: Namespace) -> Roles:
    """`roles`, and over them those of the command's flags."""
    names = "strata", "clusters", "group", "nested_in", "outcomes", "two_step"
    flags = {name: getattr(args, name, None) for name in names}
    for name in "covariates", "adjust_for":
        if terms := getattr(args, name, None):
            flags[name] = as_one_formula(cells, terms)
    if flags["outcomes"]:
        flags["outcomes"] = expand(cells, flags["outcomes"])
    return replace(roles, **{name: value for name, value in flags.items() if value})


def as_one_formula(cells: TableCells, terms: Sequence[str]) -> str:
    """The sum of columns' names, which may hold any sign, and of formulas."""
    parts = [as_formula([term]) if term in cells.texts and not term.isidentifier() else term for term in terms]
    return as_formula(" + ".join(parts))


def with_families(
    cells: TableCells, codebook: Codebook, names: Sequence[str], choices: Sequence[Sequence[str]]
) -> Codebook:
    """`--family`. Without columns it is that of every item that has none. A column that it names in full is an item."""
    entries = {}
    for family, *patterns in sorted(choices, key=lambda choice: len(choice) > 1):
        if family not in FAMILIES:
            raise ValueError(
                f"--family starts with one of {listing(FAMILIES)}, not {family!r}."
                + (suggestion(family, FAMILIES) or " A family of your own comes from --plugin.")
            )
        for name in expand(cells, patterns) if patterns else [name for name in names if not codebook[name].family]:
            if name in patterns and name not in names and not codebook[name].is_auxiliary:
                raise ValueError(
                    f"--family names {name!r}, which is not among the columns to model. Add it to --columns."
                )
            entries[name] = Entry.parse(
                {"family": family} | ({"role": "item"} if name in patterns and name in names else {})
            )
    return codebook | Codebook(entries=entries)


def choose_columns(
    cells: TableCells, codebook: Codebook, wanted: Sequence[str], unwanted: Sequence[str], kept: Sequence[str] = ()
) -> tuple[Codebook, list[str]]:
    """`--columns` and `--ignore`, and the columns that are left to model.

    A column that is named in full is an item. One that a wildcard or a range takes in keeps its role, or its doubt.
    The `kept` columns are no items, and `--ignore` leaves their roles alone.
    """
    ignored = set(expand(cells, unwanted))
    named = [name for name in wanted if name in cells.texts]
    if both := [name for name in named if codebook[name].role == "weight" and name not in cells.entries]:
        raise ValueError(f"Column {both[0]!r} cannot be both the --weight and a column to model.")
    codebook |= Codebook(entries=dict.fromkeys(named, Entry(role="item")))
    offered = [name for name in expand(cells, wanted) or cells.names if codebook[name].role in (None, "item")]
    names = [name for name in offered if name not in ignored]
    unchosen = {name for name in {*cells.names, *codebook.entries} - {*names} if codebook[name].role in (None, "item")}
    if not wanted:
        unchosen &= {*cells.names}  # An entry for no column is then a mistake.
    ignored -= {*kept}
    # Whoever names Q2_2 knows that the second Q2 is called so.
    numbered = [each.column for each in cells.guesses if "number_repeated_names" in each.settings][1::2]
    layout = Layout(number_repeated_names=bool({*named, *ignored}.intersection(numbered)) or None)
    left_out = [name for name in dict.fromkeys([*cells.names, *codebook.entries]) if name in unchosen | ignored]
    return codebook | Codebook(
        layout, dict.fromkeys(left_out, Entry(role="left out", reason="it was not chosen"))
    ), names


def with_scales(
    cells: TableCells, codebook: Codebook, names: Sequence[str], scales: Sequence[Sequence[str]]
) -> Codebook:
    """`--order`: each column takes the scale that shares most answers with it, if that is at least two."""
    entries = {}
    unused = list(scales)
    for name in names if scales else ():
        answers = set(map(meaning, SourceColumn.read(cells, codebook, name, most=_MOST_POINTS).labels))
        n_shared = [len(answers.intersection(map(meaning, scale))) for scale in scales]
        unused = [scale for scale, n in zip(scales, n_shared, strict=True) if n < 2 and scale in unused]
        if max(n_shared) >= 2:
            entries[name] = Entry(order=list(map(as_label, scales[n_shared.index(max(n_shared))])))
    if unused:
        raise ValueError(f"No column holds two of --order {listing(unused[0])}. Give each answer as one argument.")
    return codebook | Codebook(entries=entries)


def expand(cells: TableCells, patterns: Sequence[str]) -> list[str]:
    """The columns that names, wildcards such as `Q1_*` and ranges such as `Q1..Q9` stand for."""
    found = matching(cells.names, patterns, cells.source)
    cells.require(found)
    return found


def matching(names: Sequence[str], patterns: Sequence[str], source: str = "the model") -> list[str]:
    """The same among `names`. A pattern that matches none is returned as it is, for the caller to refuse."""
    places = {name: place for place, name in enumerate(names)}
    found = []
    for pattern in patterns:
        first, dots, last = pattern.partition("..")
        if pattern in places:
            found.append(pattern)
        elif dots and first in places:
            if places[first] > places.get(last, len(names)):
                raise ValueError(f"{last!r} comes before {first!r} in {source}. Write {last}..{first}.")
            found += names[places[first] : places[last] + 1] if last in places else [last]
        else:  # Brackets are part of many tools' names, so they are no wildcards here.
            found += [name for name in names if fnmatch.fnmatchcase(name, pattern.replace("[", "[[]"))] or [pattern]
    return list(dict.fromkeys(found))
