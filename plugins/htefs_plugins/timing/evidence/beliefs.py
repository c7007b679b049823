"""The current probabilities that each column is post-treatment, and that the treatment was randomized."""

import json
import re
from collections.abc import Mapping
from functools import cache
from pathlib import Path

import numpy as np
from attrs import frozen
from scipy.special import expit, logit

from htefs_core import TREATMENT, Array, Problem
from htefs_plugins.shared.names import tokenize_text

from .associations import compute_associations

WEIGHTS_FILE = Path(__file__).with_name("weights.json")
# The share of post-treatment columns in a typical study. A source's log-odds are relative to it.
TYPICAL_POST_SHARE = 0.2
# One very imbalanced column must not rule out a trial, of which it may be an effect.
MAX_SQUARED_IMBALANCE = 16.0
# The smaller arm of most trials has more of the rows than this.
MIN_USUAL_ARM_SHARE = 0.4
# `treatment` and `group` are not among these, since observational studies use them too.
ASSIGNMENT_WORDS = re.compile(
    r"(?<!not )(?<!non )(?<!quasi )\b(arm|rand(om\w*)?|assign\w*|allocat\w*|placebo|experiment\w*|lottery|variant)\b"
    r"|^cond(ition)?$"
)

type Weights = Mapping[str, float]


@cache
def load_weights() -> Mapping[str, Weights]:
    return json.loads(WEIGHTS_FILE.read_text("utf-8"))


@frozen(eq=False)
class Beliefs:
    """Arrays follow the order of `problem.columns`."""

    problem: Problem
    p_post: Array
    p_randomized: float
    baseline_discount: Array
    """From 1 down to 0 as a column's name says that it is pre-treatment.

    A baseline correlates with the outcome and with its own later values, so those signals are multiplied by this.
    """


def build_beliefs(
    problem: Problem,
    p_post: Array | float = TYPICAL_POST_SHARE,
    name_log_odds: Array | float = 0.0,
    trial_weights: Weights | None = None,
) -> Beliefs:
    """Declared timings and a declared trial override the probabilities."""
    p_post = apply_declarations(problem, p_post)
    weights = load_weights()["trial"] if trial_weights is None else trial_weights
    log_odds = sum(
        weights.get(name, 0.0) * value for name, value in compute_trial_signals(problem, name_log_odds).items()
    )
    discount = np.minimum(2 * expit(name_log_odds), np.ones(len(p_post)))
    return Beliefs(problem, p_post, 1.0 if problem.randomized else float(expit(log_odds)), discount)


def apply_declarations(problem: Problem, p_post: Array | float) -> Array:
    is_declared = [[node in nodes for node in problem.columns] for nodes in (problem.pre, problem.post)]
    return np.select(np.array(is_declared, bool), [0.0, 1.0], p_post)


def compute_trial_signals(problem: Problem, name_log_odds: Array | float = 0.0) -> dict[str, float]:
    """In a trial, the mean squared imbalance of the pre-treatment columns is 1. Correlated columns count as one."""
    # Only names say which columns those are, since taking an imbalanced column for an effect would confirm itself.
    p_post = apply_declarations(problem, expit(logit(TYPICAL_POST_SHARE) + name_log_odds))
    smaller_arm_share = 0.5 - abs(np.average(problem.treatment, weights=problem.weights) - 0.5)
    associations = compute_associations(problem)
    redundancy = np.maximum(associations.column_correlations**2 - 1 / associations.effective_row_count, 0).sum(axis=1)
    weights, squares = (1 - p_post) / (1 + redundancy), np.minimum(associations.imbalance**2, MAX_SQUARED_IMBALANCE)
    texts = (str(problem.label(TREATMENT)), problem.description(TREATMENT))
    return {
        "base rate": 1.0,
        # One pseudo-column with a square of 2 stabilizes a narrow table.
        "imbalance": float(np.log((weights @ squares + 2) / (weights.sum() + 1))),
        "unequal arms": float(max(1 - smaller_arm_share / MIN_USUAL_ARM_SHARE, 0)),
        "words": float(any(ASSIGNMENT_WORDS.search(" ".join(tokenize_text(text))) for text in texts)),
    }
