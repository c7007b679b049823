"""Roles and reasons where no graph was learned. They state associations only."""

from htefs_core import Problem, Verdict

from ..evidence.associations import describe_comparison
from .combination import CombinedEvidence

# From this probability on, a dropped column's role is "post-treatment", and below it "uncertain".
MIN_POST_TREATMENT_PROBABILITY = 0.8
RELEVANCE_REASONS = {
    "predictor": "predicts the outcome",
    "modifier": "may modify the effect",
    "shift": "moves the estimate a little",
    "levels": "has many levels, which may predict the outcome",
}


def describe_pre_treatment(problem: Problem, is_imbalanced: bool, relevance: str | None) -> Verdict:
    """`relevance` is a key of `RELEVANCE_REASONS`, or None."""
    comparison = describe_comparison(problem)
    if relevance:
        reason = f"differs {comparison}, and " * is_imbalanced + RELEVANCE_REASONS[relevance]
        return Verdict("confounder" if is_imbalanced else "predictor", reason)
    if is_imbalanced:
        return Verdict("instrument", f"differs {comparison}, but shows no link of its own with the outcome")
    return Verdict("irrelevant", "shows no link of its own with the treatment or the outcome")


def describe_post_treatment(evidence: CombinedEvidence, node: int) -> Verdict:
    reason = evidence.explain_post_treatment(node) or "several weak signs point that way"
    if evidence.probabilities[node] >= MIN_POST_TREATMENT_PROBABILITY:
        return Verdict("post-treatment", reason)
    return Verdict("uncertain", f"left out, as likelier to come after the treatment: {reason}")


def describe_doubtful(evidence: CombinedEvidence, node: int) -> Verdict:
    reason = evidence.explain_post_treatment(node)
    return Verdict("uncertain", "kept, as likelier to come before the treatment" + f", though {reason}" * bool(reason))
