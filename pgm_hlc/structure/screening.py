"""What an edit would gain, by EM on the few tables that it touches."""

import numpy as np

from ..engine import cost
from ..support.arrays import Floats
from .edits import Edit, Guess, Screened
from .fit import FittedTree, count_parameters
from .layout import NO_JITTER, LatentPlace, TreeLayout
from .leaves import Leaves, Singles
from .messages import Messages
from .task import Task


def screen(edit: Edit, fit: FittedTree, messages: Messages, task: Task, noise: Singles) -> Screened:
    """Fit the edit's patch of the tree, with every table outside it held as it is.

    The rest of the tree enters as fixed evidence at the latents that are not opened. `noise` is standard normal.
    """
    for column, latent in edit.moves.items():
        if column in fit.leaves.clique_of:  # it may leave a pouch, or join one
            edit.opened |= {fit.parent_of[column], latent}.difference(edit.removed)
    whole = [latent for latent in (*edit.opened, *edit.removed) if latent in fit.cards]
    old_cards = {n: fit.cards[n] for n in (*edit.path, *whole, *(other for n in whole for other in fit.joints[n]))}
    old_cards |= {n: fit.cards[n] for ends in edit.cut for n in ends}
    old_edges = [(one, other) for one in old_cards for other in fit.joints[one] if one < other and other in old_cards]
    old_columns = {latent: fit.columns[latent] for latent in whole}
    for column in edit.moves:
        parent = fit.parent_of[column]
        if parent not in whole:
            old_columns.setdefault(parent, []).append(column)

    cards = {latent: card for latent, card in old_cards.items() if latent not in edit.removed}
    if edit.guess:
        cards[edit.guess.latent] = edit.guess.maps.shape[2]
    edges = [each for each in old_edges if each not in edit.cut] + edit.joined
    neighbours: dict[int, list[int]] = {latent: [] for latent in cards}
    for one, other in edges:
        neighbours[one].append(other)
        neighbours[other].append(one)
    columns: dict[int, list[int]] = {}
    for latent, own in old_columns.items():
        for column in own:
            columns.setdefault(edit.moves.get(column, latent), []).append(column)

    n_added = count_parameters(fit.leaves, cards, edges, columns)
    n_added -= count_parameters(fit.leaves, old_cards, old_edges, old_columns)
    evidence = {}
    to_beat = messages.log_likelihood + task.penalty * n_added
    for latent in old_cards:
        if latent not in whole:
            inside = [other for other in fit.joints[latent] if other in old_cards] + old_columns.get(latent, [])
            evidence[latent], log_scale = messages.evidence(latent, inside)
            to_beat -= log_scale

    patch = TreeLayout(fit.leaves, cards, neighbours, columns, evidence)
    starts = _starts(patch, edit.guess, fit, messages)
    jitters = NO_JITTER
    if edit.guess and edit.guess.jitters is not None:
        jitters = draw_jitter(patch, patch.places[edit.guess.latent], edit.guess.jitters, fit.leaves, noise)
    found = patch.race(starts, task.tuning.screening, task.workers, jitters, to_beat)
    work = found.work + cost.PER_EDIT + 10 * patch.pass_cost * (len(evidence) > 0) / len(cards)
    patch.forget_evidence()
    return Screened(edit, found.log_likelihood - to_beat, n_added, patch, found.statistics, old_edges, work)


def draw_jitter(layout: TreeLayout, place: LatentPlace, strengths: Floats, leaves: Leaves, noise: Singles) -> Singles:
    """Return random changes to a latent's coefficients, which move its logits by about (start, state) `strengths`."""
    jitters = np.zeros((len(strengths), layout.n_entries), dtype=np.float32)
    if place.features:
        means = leaves.means[place.features]
        size = strengths.size * len(means)
        draws = (noise[:size] if size <= len(noise) else np.resize(noise, size)).reshape(*strengths.shape, -1)
        # Cubes have heavy tails, so that a few features lead.
        own = draws * draws * draws * leaves.can_jitter[place.features]
        own *= (strengths / np.sqrt(own**2 @ leaves.variances[place.features] + 0.05))[:, :, None]
        own[:, :, 0] -= own @ means
        jitters[:, place.leaves] = own.reshape(len(own), -1)
    return jitters


def _starts(patch: TreeLayout, guess: Guess | None, fit: FittedTree, messages: Messages) -> Floats:
    """Return each table's statistics as the old model implies them, through the guess."""
    guessed, origin, maps, _ = guess or (None, 0, np.empty(1), None)
    starts = np.empty((len(maps), patch.n_entries))
    total = fit.leaves.total_weight
    for latent, place in patch.places.items():
        own = origin if latent == guessed else latent
        if place.parent is None:
            counts = total * fit.sizes[own][None]
        else:
            counts = total * fit.joint(origin if place.parent == guessed else place.parent, own)
            if place.parent == guessed:
                counts = maps.swapaxes(1, 2) @ counts
        counts = counts @ maps if latent == guessed else counts
        starts[:, place.table] = counts.reshape(-1, place.table.stop - place.table.start)
        if place.features:
            statistics = messages.statistics[messages.states[own]].take(place.features, axis=1)
            statistics = maps.swapaxes(1, 2) @ statistics if latent == guessed else statistics
            starts[:, place.leaves] = statistics.reshape(-1, place.card * len(place.features))
    return starts
