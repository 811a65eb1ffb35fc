"""The settings of the tree search that experiment chose rather than theory."""

from dataclasses import dataclass

from .kernel import Pace

_SCREENING = Pace(first_passes=4, max_passes=50, tol=0.05, horizon=15.0, smoothing=0.3)
_REFITTING = Pace(first_passes=4, max_passes=100, tol=0.02, horizon=0.0, smoothing=0.02)


@dataclass(frozen=True)
class StructureTuning:
    """The defaults are what every search uses. `benchmarks/structure.py --tune` varies them.

    A *pass* is one E-step of one model. Gains and tolerances are in units of log-likelihood.
    """

    # The edits that are proposed at one latent
    n_starts: int = 4  # for a latent that is new or gets other states
    jitter: float = 1.0  # the standard deviation of the logits that part two equal states
    n_moves: int = 10  # of its neighbours, to another latent
    likely_dependence: float = 0.7  # of such a node on its target, as a share of that on its present neighbour
    n_far_moves: int = 3  # more, among the unlikely edits
    least_dependence: float = 0.15  # the same share for those
    n_pairs: int = 2  # of columns whose dependence is unexplained, which each get a new latent
    # With more neighbours than this, a latent's meaning hardly changes when a few come or go, so their tables are kept.
    most_neighbours_to_reopen: int = 6

    # EM
    screening: Pace = _SCREENING
    refitting: Pace = _REFITTING
    least_gain: float = 0.1

    # Independent searches
    # The sizes of the groups of columns in their starts, in turn. 0 stands for a flat model.
    group_sizes: tuple[float, ...] = (4, 0, 1, 2, 1.3, 3, 1, 7, 1.5, 2)
    independent_share: float = 0.45  # of the budget, after which no more of them begin
    same_score: float = 0.5
    n_agreeing: int = 3  # after which no more begin either. Twice as many are needed if over a third disagree.

    # Pooling them
    n_kept: int = 6  # trees that are perturbed at first
    n_rounds: int = 8  # after each of which they are ranked
    graft_share: float = 0.6  # of the perturbations, which copy a part of another tree
    regroup_share: float = 0.28  # which group some columns afresh. The rest force an edit.
    regroup_sizes: tuple[float, ...] = (1, 2, 3, 5, 10)
    # A perturbed tree gets no unlikely edits if it lags by more than the penalty of so many parameters.
    most_lag: float = 3.0
    n_near_misses: int = 4  # A forced edit is drawn from so many of the best at a random latent.
    patience: float = 8.0  # the perturbations that may fail in a row, per latent
    patience_if_settled: float = 0.7  # the same if most searches agreed

    # Samples, in distinct rows
    first_sample: int = 8000  # if the data has over twice as many
    sample_growth: int = 5
    most_sample_cells: float = 8e7  # rows × (features + 8 × latent states), of 4 bytes each

    # Wide models, for criterion="holdout"
    wide_group_sizes: tuple[float, ...] = (1, 2, 4, 12, float("inf"))
    first_width: int = 16
    most_width: int = 256
    most_wide_rows: int = 100_000
    first_prior: float = 0.3
    batch_tiles: int = 5
    n_batches: tuple[int, int] = (6, 48)  # the fewest and the most in an epoch
    step_size: float = 0.85
    most_epochs: int = 40
    idle_epochs: int = 3  # with next to no gain on the held-out rows, which end a fit
    n_standard_errors: float = 1.5  # by which a wide model must beat the tree that BIC chooses
