"""`pgm-hlc rename`: name and order a saved model's classes and latents."""

from argparse import Namespace
from collections.abc import Hashable, Iterable

from pgm_hlc import LatentTreeModel
from pgm_hlc.model.summary import describe_latents

from ...model_files.formats import write_model
from ..outputs import check_model_output
from ..remembered import heading
from ..saved_model import load_model


def run(args: Namespace) -> None:
    if bool(args.out) != bool(args.classes or args.order or args.latents):
        raise ValueError("--out saves what --classes, --order or --latents change, so each needs the other.")
    if len(args.latents) % 2:
        raise ValueError("--latents takes pairs of an old name and a new one, as in --latents Class Outlook.")
    # Only in .json does the new model hold all that the old one did.
    check_model_output(args.out, inputs=[] if args.model.suffix.lower() == ".json" else [args.model])
    model = load_model(args)
    latent = None if args.latent is None else _spelt(args.latent, model.latents)
    if args.classes:
        model = model.rename_classes(args.classes, latent)
    if args.order:
        model = model.reorder_classes([_spelt(name, _classes(model, latent)) for name in args.order], latent)
    if args.latents:
        old_names = [_spelt(name, model.latents) for name in args.latents[::2]]
        model = model.rename_latents(dict(zip(old_names, args.latents[1::2], strict=True)))
    if args.out:
        write_model(model, args.out)
    print(describe_latents(model, [latent] if latent in model.latents else []))
    if args.out:
        print(f"\nSaved the model to {args.out}")


def _classes(model: LatentTreeModel, latent: Hashable | None) -> list[Hashable]:
    states = model.states
    return [state for node in model.latents if latent in (None, node) for state in states[node]]


def _spelt(text: str, names: Iterable[Hashable]) -> Hashable:
    """The name that `text` spells, as "0" spells class 0. The model refuses any other."""
    return next((name for name in names if heading(name) == text), text)
