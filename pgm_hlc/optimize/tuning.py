"""The settings of the global search that experiment chose rather than theory."""

import math
from dataclasses import dataclass, replace

import numpy as np


@dataclass(frozen=True)
class SearchTuning:
    """The defaults are what every fit uses. `benchmarks/global_search.py --tune` varies them.

    A *pass* is one E-step of one model. Every amount of log-likelihood here is a multiple of the rule's precision.
    """

    # The budget. Large problems get at least these passes, so that each of two searches can try every latent.
    fewest_passes: int = 3000
    passes_per_latent: int = 60
    search_share: float = 0.25  # the most that one independent search may take of the passes for all of them
    pooled_share: float = 0.72  # of all passes, reserved for the pooled search
    least_pooled_share: float = 0.25  # what it gets even if the independent searches overspend
    most_passes_per_latent: float = math.inf

    # Searches of a subsample, where the rows are many
    fewest_drawn_rows: int = 10_000
    drawn_rows_per_entry: int = 25
    largest_drawn_share: float = 0.2  # of the distinct rows
    drawn_budget_share: float = 0.5  # of a search's work. The rest is for finishing its leaders on all rows.
    finishing_passes: int = 400  # that the budget allows on all rows, whatever they cost
    drawn_trial_passes: int = 2  # on all rows, after which only the best leader goes on
    drawn_smoothing: float = 1e-4

    # When the independent searches end
    n_unanimous: int = 4  # so many agree, and none disagrees
    n_replicated: int = 12  # or so many agree, whatever the others found
    most_searches: int = 2000
    # Where maxima crowd together, one with a wide basin can win every search and yet not be the highest.
    crowd_size: int = 5  # So many distinct maxima,
    crowd_depth: float = 5000.0  # all this near the best, are a crowd.
    crowded_share: float = 0.2  # of their passes, which the searches must then spend even if they agree
    # Overtime: searches that are cheap may overspend, at no cost to the pooled search.
    cheap_searches: int = 6  # They are cheap if their passes buy so many.
    overtime: float = 4.0  # It ends at this multiple of their passes,
    overtime_agreeing: int = 8  # or when so many have reached the best value,
    overtime_searches: int = 100  # or when there are so many in all.
    # The leaders that each search keeps, and lastly all later ones. To need those at all, a problem must be hard.
    n_leaders: tuple[int, ...] = (4, 4, 4, 4, 8, 8, 12)

    # How far candidates are run
    candidate_passes: int = 1000  # at most
    fewest_candidate_passes: int = 30  # that the pooled search allows, however little of its budget is left
    coarse_tol: float = 10.0  # A candidate stops when a step gains less than this,
    fine_tol: float = 0.3  # or than this where EM is slow,
    slow_passes: int = 250  # which means that the best run took more passes than this.
    same_maximum: float = 100.0  # Candidates that end this near each other are taken to be at one maximum.
    least_gain: float = 2.0  # over the best, for a candidate to count as progress
    n_finalists: int = 4  # the most candidates at one maximum that are run to convergence

    # The starts, and the race among them
    starts_per_leader: int = 4
    race_passes: int = 8  # in the first round. Each round doubles them.
    anchor_weight: float = 3.0  # added to the probability of the answer that anchors a state
    annealing_power: float = 0.6  # the first inverse temperature of an annealed start
    annealing_steps: int = 12
    subsample_share: float = 0.3
    subsample_passes: int = 10

    # Where runs end in spikes
    starts_among_spikes: int = 64  # that a search runs at once,
    careful_passes: int = 20  # first by plain EM, since a quasi-Newton step can leap over a maximum into a spike,
    n_proper_starts: int = 4  # until so many have reached a maximum
    # With this share of passes in runs that fail, the best maximum may lie in a narrow basin beside a spike's, and
    # searches agree for lack of others. The pooled search then follows even so.
    rugged_share: float = 0.15

    # Local search from the leaders
    n_candidates: int = 8  # per round
    patience: float = 0.1  # failed candidates in a row that end a search, per leader and pair of states of each latent
    recombination_share: float = 0.5  # of the rounds
    site_distance: int = 4  # the fewest edges between two latents that are moved at once
    few_sites: int = 3  # With more regions than this, each region of a candidate is judged on its own,
    least_change: float = 0.05  # if one of its probabilities has changed by more than this.

    # The moves
    smoothing: float = 0.002  # added to a start's entries, since no row joins a class that rules out one of its answers
    redraw_all_share: float = 0.3  # how often `redraw` takes all of a latent's states, in a tree
    split_merged_share: float = 0.3  # how often `split_merge` splits the very state that it merged
    reheat_noise: tuple[float, float] = (0.05, 0.3)  # the range of its deviation on the square roots of the entries
    perturb_passes: int = 8
    most_cuts: int = 7  # edges at which `recombine` switches from one parent to the other

    # The pooled search
    pooled_leaders: int = 24
    pooled_candidates: int = 16
    pooled_patience: float = 0.5

    # Its walk over all known maxima, which takes the place of all that follows
    explores: bool = False
    most_explored: int = 24
    explored_at_once: int = 3
    moves_per_visit: int = 24
    exploring_patience: int = 6  # failed rounds in a row that end it

    # Its simulated annealing, which crosses only shallow valleys between maxima
    widest_gap_to_cool: float = 10_000.0  # between the best search and the median one
    cooling_share: float = 0.55  # of the pooled search's passes
    temperatures: tuple[float, ...] = (*np.linspace(0.5, 0.3, 12).tolist(), 0.25, 0.2, 0.14, 0.08)
    chains_at_once: int = 16
    chain_passes: tuple[int, int] = (500, 5000)  # the fewest and the most

    # Its evolution of a population
    most_latents_to_evolve: int = 20  # A larger tree gets local search instead.
    most_kept: int = 40  # members that come from the searches' leaders
    most_newcomers: int = 48  # members that come from fresh starts, since one search's leaders are alike
    passes_per_newcomer: int = 2000  # of the budget
    last_members: int = 4  # the size to which the population shrinks
    n_offspring: int = 4  # per member and generation
    trial_passes: int = 10  # that each offspring gets at first
    trial_horizon: int = 4  # It goes on if the gain of its last three passes, so many times over, beats its parent.

    # Its last look at the maxima right beside the best
    nearby_share: float = 0.08  # of the pooled search's passes
    nearby_noise: tuple[float, float] = (0.01, 0.06)  # the range of the deviation on the square roots of the entries
    nearby_starts: int = 16  # per round
    nearby_failures: int = 12  # failed rounds in a row that end it

    def for_few_numbers(self) -> "SearchTuning":
        """Return the settings for a small table of measurements or counts.

        A call from Python then costs as much as ten passes, so batches are wide. And since mixtures of numbers have no
        end of narrow maxima, the passes are capped.
        """
        return replace(
            self,
            most_passes_per_latent=32_000,
            overtime=1.0,
            n_leaders=(8,),
            n_candidates=24,
            explores=True,
        )
