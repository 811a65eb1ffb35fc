"""The cost model: what each kind of work costs, and how much of it a search may spend.

Work is counted and never timed, so that a seed fixes a search's result on a fast machine and on a busy one alike. The
unit is about one multiply-add of the E-step, and a fast core does about 1.3e10 of them in a second. A *pass* is one
E-step and update for one model.
"""

from collections.abc import Sequence

from .tree import Tree

# What the update and the search around it add to the E-step.
_PER_PASS = 8000.0
_PER_ENTRY = 80.0
_PER_POTENTIAL = 40.0
_PER_METRIC_ENTRY = 150.0
# What the global search's moves add to a pass, on average.
MOVES_PER_PASS = 42_000
# What NumPy adds to a pass where a family is more than a free table, shared among the models of a batch.
NUMPY_PER_PASS = 5e5
# Below this, NumPy's part is a third of a pass or more.
SMALL_PASS = 3e6
# That of the smallest such pass, in a wide batch.
LEAST_PASS_WITH_NUMBERS = 2.5e5
# The wait for a cluster's answer. Without it, a search would plan on millions of passes.
ROUND_TRIP = 1e7

# What the tree search does in Python: to propose or screen an edit, and for each latent of a tree that it refits.
PER_EDIT = 1.5e6
PER_LATENT = 5e5
# What its M-step adds for each statistic, if some columns are not categorical.
PER_SCORED_ENTRY = 800.0

# What the global search may spend at an effort of 1: about 7 seconds.
GLOBAL_SEARCH_BUDGET = 9e10
# What the tree search may spend at any effort, so that the searches of a small table can confirm each other.
LEAST_TREE_SEARCH_BUDGET = 8e9
# What it may spend on samples after the first, on fitting its result to all rows, and on wide models for held-out rows.
SAMPLE_GROWTH_BUDGET = 3.5e11
LAST_FIT_BUDGET = 1e10
WIDE_SEARCH_BUDGET = 2.2e11
# What one pass from every start may cost, in each replicate of the bootstrap likelihood ratio test.
REPLICATE_STARTS_BUDGET = 6e7


def of_step(n_patterns: int, n_inputs: int, card: int, parent_card: int | None) -> int:
    """One step of the E-step, up and down, whose inputs have `card` states. Without a table, `parent_card` is None."""
    per_state = n_inputs + (0 if parent_card is None else parent_card + 1)
    return 3 * n_patterns * card * per_state


def of_pass(tree: Tree, steps_cost: int) -> float:
    """One pass, given the total cost of its steps. This is `Source.cost`."""
    return _PER_PASS + _PER_ENTRY * tree.n_entries + steps_cost


def tree_search_budget(n_columns: int) -> float:
    """What the tree search may spend at an effort of 1, if its searches disagree: about 5 to 14 seconds."""
    return min(max(2e9 * n_columns, 7e10), 1.8e11)


def of_tiled_pass(n_rows: int, n_entries: int, n_lines: int) -> float:
    """One pass of the tree search's kernel, whose beliefs and messages have `n_lines` states in all."""
    return 3000 + n_entries * (100 + 0.3 * n_rows) + 1.2 * n_lines * n_rows


def of_messages(n_rows: int, n_features: int, n_states: int, n_latents: int) -> float:
    """The tree search's messages in both directions, and each latent state's statistics of all features."""
    return n_latents * 1e6 + n_states * (n_rows * (50 + 0.25 * (n_features + n_states)) + 200 * n_features)


def of_terms(n_rows: int, n_blocks: int, n_potentials: int, n_coefficients: int) -> float:
    """What measurements, counts and covariates add to a pass, given the potentials that each row has."""
    return n_rows * (_PER_POTENTIAL * n_potentials + 2 * n_coefficients) + NUMPY_PER_PASS * n_blocks


def of_metric(widths: Sequence[int]) -> float:
    """What a pass spends on finding and using a metric that has square matrices of these widths."""
    return sum(width**2 * (_PER_METRIC_ENTRY + width) for width in widths)
