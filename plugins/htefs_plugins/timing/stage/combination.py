"""Combines the timing sources into one probability for each column."""

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Protocol

import numpy as np
from attrs import evolve, field, frozen
from scipy.special import expit, logit

from htefs_core import Array, Evidence, Problem, supports

from ..evidence.beliefs import TYPICAL_POST_SHARE, Beliefs, Weights, apply_declarations, build_beliefs
from ..evidence.families import find_families
from ..names.table import parse_table

BASE_RATE, FAMILY = "base rate", "family"
ROUND_COUNT = 2
# On new studies, one in seven of the columns that the fitted sources are surest of is pre-treatment.
MAX_FITTED_LOG_ODDS = 2.7
# In log-odds: how far a column moves towards its family's mean, and how far a known member moves the others.
MAX_FAMILY_SHIFT, ANSWER_LOG_ODDS = 2.0, 4.0
# An external source reads the same names as the fitted ones, and knows more. Where its log-odds reach the first
# constant, theirs are multiplied by the second.
CONFIDENT_LOG_ODDS, MIN_FITTED_SHARE = 1.5, 0.25
# For the check of an external source against the other evidence.
MIN_CHECKED_COLUMN_COUNT, REFERENCE_ERROR_RATE = 4, 0.05
MIN_STATED_LOG_ODDS = 0.4


class DependentSource(Protocol):
    """A timing source whose evidence depends on the beliefs about the other columns."""

    def weigh_given(self, beliefs: Beliefs, columns: Sequence[int]) -> Mapping[int, Evidence]: ...


class RandomizationSource(Protocol):
    def estimate_randomization(self, problem: Problem) -> float | None:
        """The probability that the treatment was randomized, or None if the source cannot tell."""


@frozen(eq=False)
class SourceEvidence:
    by_node: Mapping[int, Evidence]
    log_odds: Array
    """Weighted, and in the order of `problem.columns`."""
    reads_data: bool
    """If so, it gives way to a graph that fits, which reads the same data more closely."""

    @classmethod
    def from_mapping(
        cls, problem: Problem, by_node: Mapping[int, Evidence], weight: float = 1.0, reads_data: bool = False
    ) -> SourceEvidence:
        log_odds = np.array([by_node[node].log_odds if node in by_node else 0.0 for node in problem.columns])
        return cls(by_node, weight * log_odds, reads_data)


@frozen(eq=False, slots=False)
class CombinedEvidence:
    problem: Problem
    base_rate: float
    """In log-odds."""
    fitted: Mapping[str, SourceEvidence]
    """Of the sources whose weights were fitted together."""
    external: Mapping[str, SourceEvidence] = field(factory=dict)
    families: Sequence[tuple[int, ...]] = ()
    graph: Mapping[str, SourceEvidence] = field(factory=dict)
    graph_trust: float = 0.0

    @cached_property
    def probabilities(self) -> dict[int, float]:
        """That each undeclared column is post-treatment."""
        p_post = expit(sum(self.terms.values(), np.zeros(len(self._indices)))).tolist()
        return {node: p_post[index] for node, index in self._undeclared_indices.items()}

    @cached_property
    def terms(self) -> dict[str, Array]:
        """The additive terms of the log-odds: each source's, the base rate's and the family's."""
        terms = self._compute_offline_terms()
        reference = apply_declarations(self.problem, expit(sum(terms.values())))
        external = {
            name: compute_reliability(one.log_odds, reference) * one.log_odds for name, one in self.external.items()
        }
        confidence = np.minimum(sum(map(np.abs, external.values())) / CONFIDENT_LOG_ODDS, 1)
        share = 1 - (1 - MIN_FITTED_SHARE) * confidence
        terms = {name: share * values for name, values in terms.items()}
        terms[BASE_RATE] += (1 - share) * logit(TYPICAL_POST_SHARE)
        for family in self.families:
            answers = [(node in self.problem.post) - (node in self.problem.pre) for node in family]
            terms[FAMILY][[self._indices[node] for node in family]] += ANSWER_LOG_ODDS * np.sign(sum(answers))
        return terms | external

    def _compute_offline_terms(self) -> dict[str, Array]:
        terms = {BASE_RATE: np.full(len(self._indices), self.base_rate)}
        terms |= {name: source.log_odds for name, source in self.fitted.items()}
        total, terms[FAMILY] = np.sum([*terms.values()], axis=0), np.zeros(len(self._indices))
        for family in self.families:
            if indices := [self._indices[node] for node in family if node in self._undeclared_indices]:
                terms[FAMILY][indices] = np.clip(
                    total[indices].mean() - total[indices], -MAX_FAMILY_SHIFT, MAX_FAMILY_SHIFT
                )
        # As far as the graph is trusted, it replaces all but the names, in the columns that it covers.
        share = 1 - self.graph_trust * np.any([source.log_odds for source in self.graph.values()], axis=0)
        name_sources = {name for name, source in self.fitted.items() if not source.reads_data}
        terms = {name: values * (1 if name in name_sources else share) for name, values in terms.items()}
        scale = MAX_FITTED_LOG_ODDS / np.maximum(sum(terms.values()), MAX_FITTED_LOG_ODDS)
        terms = {name: scale * values for name, values in terms.items()}
        return terms | {name: source.log_odds for name, source in self.graph.items()}

    def get_log_odds_by_source(self) -> dict[str, dict[int, float]]:
        return {
            name: {node: float(values[index]) for node, index in self._undeclared_indices.items()}
            for name, values in self.terms.items()
            if values.any()
        }

    def get_knowledge_log_odds(self, node: int) -> float:
        """The evidence of the sources that do not read the data."""
        names = [name for name, source in {**self.fitted, **self.external}.items() if not source.reads_data]
        return float(sum(self.terms[name][self._indices[node]] for name in names))

    def explain_post_treatment(self, node: int) -> str:
        """The two strongest reasons that `node` is post-treatment."""
        sources = {**self.fitted, **self.graph, **self.external}
        reasons = {name: source.by_node[node].reason for name, source in sources.items() if node in source.by_node}
        if family := next((family for family in self.families if node in family), None):
            other = max(
                set(family) - {node}, key=lambda other: self.probabilities.get(other, other in self.problem.post)
            )
            verb = "comes" if other in self.problem.post else "seems to come"
            reasons[FAMILY] = f"it is recorded with `{self.problem.label(other)}`, which {verb} after the treatment"
        ranking = sorted(
            ((self.terms[name][self._indices[node]], text) for name, text in reasons.items()), reverse=True
        )
        return ", and ".join([text for log_odds, text in ranking if text and log_odds > MIN_STATED_LOG_ODDS][:2])

    @property
    def has_later_outcome_measurement(self) -> bool:
        sources = {**self.fitted, **self.external}.values()
        return any(item.of_outcome == "later" for source in sources for item in source.by_node.values())

    @cached_property
    def _indices(self) -> dict[int, int]:
        return {node: index for index, node in enumerate(self.problem.columns)}

    @cached_property
    def _undeclared_indices(self) -> dict[int, int]:
        declared = self.problem.pre | self.problem.post
        return {node: index for node, index in self._indices.items() if node not in declared}

    @property
    def name_log_odds(self) -> Array | float:
        return sum(source.log_odds for source in self.fitted.values() if not source.reads_data)

    def compute_beliefs(self, trial_weights: Weights) -> Beliefs:
        """From the fitted sources alone, so that they remain a check on the external ones."""
        p_post = expit(self.base_rate + sum(source.log_odds for source in self.fitted.values()))
        return build_beliefs(self.problem, p_post, self.name_log_odds, trial_weights)


def compute_reliability(log_odds: Array, reference: Array) -> float:
    """From 0 to 1, by the Bayes factor that `log_odds` describe their columns, against that they are arbitrary.

    `reference` has each column's probability without this source. An inconclusive check gives 1, and so does a source
    that covers only a few columns, since it may rightly contradict the reference on all of them.
    """
    is_covered = log_odds != 0
    if is_covered.sum() < max(MIN_CHECKED_COLUMN_COUNT, len(log_odds) / 2):
        return 1.0
    p_post = REFERENCE_ERROR_RATE + (1 - 2 * REFERENCE_ERROR_RATE) * reference[is_covered]
    ratios, null = np.exp(np.clip(log_odds[is_covered], -20, 20)), p_post.mean()
    if (ratios > 1).all() or (ratios < 1).all():  # with no ranking to check, check the share of post-treatment columns
        null = max(null, TYPICAL_POST_SHARE)
    log_factor = np.log((p_post * ratios + 1 - p_post) / (null * ratios + 1 - null)).sum()
    return float(np.exp(2 * min(log_factor, 0)))


def combine_evidence(
    problem: Problem, sources: Mapping[str, Any], weights: Mapping[str, Weights], round_count: int = ROUND_COUNT
) -> CombinedEvidence:
    """Query the independent sources once, and the dependent ones in rounds. A source not in `weights` is external."""
    columns, joint = list(problem.columns), weights["joint"]
    if problem.columns.keys() <= problem.pre | problem.post:
        return CombinedEvidence(problem, 0.0, {})
    dependent = {name: source for name, source in sources.items() if supports(source, DependentSource)}
    results = {name: source.weigh(problem, columns) for name, source in sources.items() if name not in dependent}

    def build_evidence(base_rate: float) -> CombinedEvidence:
        weighted = {
            name: SourceEvidence.from_mapping(problem, by_node, joint.get(name, 1.0), name in dependent)
            for name, by_node in results.items()
        }
        fitted = {name: source for name, source in weighted.items() if name in weights}
        return CombinedEvidence(
            problem, base_rate, fitted, {name: weighted[name] for name in results if name not in fitted}
        )

    trial_weights = _add_randomization_evidence(problem, sources, weights["trial"])
    evidence = build_evidence(logit(TYPICAL_POST_SHARE))
    base_rate = sum(joint.get(name, 0.0) * value for name, value in compute_table_signals(problem).items())
    for _ in range(round_count):
        beliefs = evidence.compute_beliefs(trial_weights)
        results |= {name: source.weigh_given(beliefs, columns) for name, source in dependent.items()}
        evidence = build_evidence(base_rate)
    return evolve(evidence, families=find_families(problem))


def compute_table_signals(problem: Problem) -> dict[str, float]:
    """A table whose names are all placeholders is usually a prepared matrix of covariates."""
    texts = parse_table(problem)
    return {BASE_RATE: 1.0, "placeholder names": float(not any(texts[node].is_informative for node in problem.columns))}


def _add_randomization_evidence(problem: Problem, sources: Mapping[str, Any], trial_weights: Weights) -> Weights:
    estimates = [
        source.estimate_randomization(problem) for source in sources.values() if supports(source, RandomizationSource)
    ]
    log_odds = sum(logit(np.clip(estimate, 0.05, 0.95)) for estimate in estimates if estimate is not None)
    return {**trial_weights, BASE_RATE: trial_weights[BASE_RATE] + log_odds}
