"""Bubeck and Sellke's "First-Order Bayesian Regret Analysis of Thompson Sampling", made computable.

Each result is listed with what computes it, and its test in tests/theory. Tests of inequalities run
on seeded random finite priors, and also ask that some case comes near the limit. Theorems 1 to 3
and 19 are other authors' results, which the paper quotes.

- Section 1.1: minimax, bayes_regret; test_the_policy_and_the_prior_certify_each_other
- Proposition 1: bounds; test_proposition_1
- Lemma 1: information_ratio; test_lemma_1
- Proposition 2: scale_sensitive_ratio; test_proposition_2
- Lemma 2: test_lemma_2
- Lemma 3: positive_chi_squared, relative_entropy; test_lemma_3
- Lemma 4, eq. 15: scale_sensitive_ratio; test_lemma_4_and_equation_15
- Theorem 5, eq. 16: bounds; test_theorem_5_and_equation_16
- Propositions 3 and 5: analyze; test_propositions_3_and_5
- Lemma 5: information_ratio, bounds; test_lemma_5_with_half_its_constant
- Lemmas 6 and 7: coordinate_information_gain; test_lemma_6, test_lemma_7
- Theorem 6: A and B in bounds; test_theorem_6
- Proposition 4, Corollary 1: the potentials; test_proposition_4, test_corollary_1
- Lemma 8: bounds; test_lemma_8
- Lemmas 9 and 14: loss_estimates; test_lemma_9, test_lemma_14
- Lemma 10: test_lemma_10
- Lemmas 11 and 12: rank_blocks, B in bounds; test_lemmas_11_and_12
- Eq. 40 and 62: split_rare; test_equations_40_and_62
- Theorems 7 to 14, which give Theorem 4: bounds, best_threshold;
  test_every_bound_that_is_given_holds, test_reference_values
- Lemma 13, eq. 72: α and mas in bounds; test_lemma_13_and_equation_72
- Proposition 6: information_ratio; test_proposition_6_with_half_its_constant
- Theorem 15: bounds; test_graph_bounds_add_up_each_rounds_number
- Theorem 16: reversal; test_theorem_16_is_often_linear
- Theorem 17: Decoys; test_theorem_17_plain_sampling_creeps_up_and_thresholded_stays_flat
- Theorem 18: HiddenBits; test_theorem_18_exact_regret, test_theorem_18_simulated_regret
"""

from lowloss.theory.analysis import analyze
from lowloss.theory.counterexamples.decoys import Decoys
from lowloss.theory.counterexamples.hidden_bits import HiddenBits
from lowloss.theory.counterexamples.reversal import reversal
from lowloss.theory.guarantees import Bound, Bounds, best_threshold, bounds
from lowloss.theory.potentials import (
    coordinate_entropy,
    entropy,
    log_barrier,
    positive_chi_squared,
    relative_entropy,
    tsallis_entropy,
)
from lowloss.theory.rarity import loss_estimates, rank_blocks, split_rare
from lowloss.theory.results import Analysis
from lowloss.theory.worst_case import Minimax, bayes_regret, minimax

__all__ = [
    "Analysis",
    "Bound",
    "Bounds",
    "Decoys",
    "HiddenBits",
    "Minimax",
    "analyze",
    "bayes_regret",
    "best_threshold",
    "bounds",
    "coordinate_entropy",
    "entropy",
    "log_barrier",
    "loss_estimates",
    "minimax",
    "positive_chi_squared",
    "rank_blocks",
    "relative_entropy",
    "reversal",
    "split_rare",
    "tsallis_entropy",
]
