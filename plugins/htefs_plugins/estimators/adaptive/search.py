"""The search for models of the effect: screen terms against the residuals, weigh the best, and screen again."""

from collections import Counter
from collections.abc import Mapping, Sequence
from itertools import chain, compress

import numpy as np
from attrs import evolve, frozen

from htefs_plugins.shared.basis_regression.averaging import Family, Sparsity, average_models
from htefs_plugins.shared.basis_regression.model import BasisRegression
from htefs_plugins.shared.basis_regression.proposals import Proposer
from htefs_plugins.shared.basis_regression.terms import CONSTANT, Term, get_term_inputs

from .families import MAX_LINES, DenseFamily, build_local_families, build_standing_families
from .likelihood import Likelihood
from .posterior import EffectPosterior

# The prior odds of a first sparse term against a constant effect, and of each further term.
TERM_ODDS = 0.4
# In standard deviations of the outcome.
MAX_SLAB_SD = 2.0
BEAM = 10
# How many lone factors and products a round proposes, how many terms it keeps, and how many it builds on.
SINGLES, PRODUCTS, KEPT, STEMS, LINE_STEMS = 40, 80, 40, 10, 30
MAX_ROUNDS, LEAN_ROUNDS = 10, 3
PILOT_ROWS, MAX_SKIPPED = 100_000, 25
# Rounds go on if the effect varies with this probability, and then while each raises the log evidence by so much.
CONTINUE_THRESHOLD, MIN_LOG_EVIDENCE_GAIN = 0.3, 2.0
HIGH_INCLUSION_PROBABILITY = 0.6
# Log odds at which the data can resolve a finer shape.
STRONG_LOG_ODDS = 100.0


@frozen(eq=False)
class Round:
    effect_fit: EffectPosterior
    competitors: Sequence[Term]
    """The products that came nearest to explaining the whole of the variation."""
    is_novel: bool = True
    """Whether it probably brought in a product or a step, which has yet to be refined."""


@frozen(eq=False)
class Search:
    likelihood: Likelihood
    proposer: Proposer
    odds: float
    """A factor on the prior odds that the effect varies."""
    lines: Sequence[Term]
    standing: Sequence[DenseFamily]
    proportional: BasisRegression | None
    """The shape of an effect that is in proportion to the baseline."""
    hints: Sequence[Term]
    """Terms that the outcome's model found, which are weighed whatever their scores."""
    lean: bool = False
    """Whether to weigh fewer terms, as each costs much."""

    @classmethod
    def from_likelihood(
        cls,
        likelihood: Likelihood,
        weights: Mapping[int, float],
        odds: float,
        proportional: BasisRegression | None,
        hints: Sequence[Term],
    ) -> Search:
        """`weights` has each input's prior weight."""
        dictionary, table = likelihood.sample.dictionary, likelihood.table
        ranked = sorted(weights, key=lambda j: -weights[j])
        lines = [(dictionary.get_line(j, trimmed=True),) for j in ranked[:MAX_LINES]]
        standing = build_standing_families(likelihood.sample, table.owners, [j for j in ranked if j != table.arm])
        return cls(likelihood, Proposer(dictionary, weights), odds, lines, standing, proportional, hints)

    def run(self) -> EffectPosterior:
        """On a long table the first rounds read only some of the chunks, and the last ones every row."""
        if not self.lines:
            return self._weigh_models([], [])
        every = min(len(self.likelihood.prognosis) // PILOT_ROWS, MAX_SKIPPED) or 1
        pilot = evolve(self, likelihood=evolve(self.likelihood, every=every))
        last = pilot._run_first_round()
        if last.effect_fit.posterior.probability > CONTINUE_THRESHOLD:
            last = pilot._run_until_converged(last)
        if every == 1:
            return last.effect_fit
        for _ in range(LEAN_ROUNDS):
            last = evolve(self, lean=True)._run_next_round(last)
            if not last.is_novel:
                break
        return last.effect_fit

    def _run_until_converged(self, last: Round) -> Round:
        for _ in range(MAX_ROUNDS):
            before, last = last, self._run_next_round(last)
            gain = last.effect_fit.posterior.log_odds - before.effect_fit.posterior.log_odds
            if gain < MIN_LOG_EVIDENCE_GAIN:
                # The beam may miss, among more terms, a model that it had found among fewer.
                return before if gain < -MIN_LOG_EVIDENCE_GAIN else last
        return last

    def _run_first_round(self) -> Round:
        proposer, flat = self.proposer, ((), np.empty((1, 0)), np.empty(0))
        singles = list(
            proposer.propose_singles(
                self.likelihood.scan_proposals([CONSTANT], *flat)[0], max(SINGLES, 2 * len(self.lines))
            )
        )
        leaders: dict[int, Term] = {}
        for term in singles:
            leaders.setdefault(term[0].input, term)
        stems = self._select_stems([*singles[:3], *[*leaders.values()][:STEMS]], with_lines=True)
        products = list(proposer.propose_products(stems, self.likelihood.scan_proposals(stems, *flat)[0], PRODUCTS))
        return Round(self._weigh_models([*singles[:SINGLES], *products], self.standing), products)

    def _run_next_round(self, last: Round) -> Round:
        """Evaluate the likely terms with candidates that might join them, replace them, or move their steps."""
        proposer, effect_fit, posterior = self.proposer, last.effect_fit, last.effect_fit.posterior
        size, fewer = int(posterior.inclusion.sum()), 3 if self.lean else 1
        order = np.argsort(-posterior.inclusion, kind="stable")[: max(KEPT // fewer, 2 * size)]
        kept = [effect_fit.terms[index] for index in order if posterior.inclusion[index] > 0]
        stems = self._select_stems(
            [*kept[: max(STEMS // fewer, 2 * size)], *last.competitors[: STEMS // fewer]], self.lean
        )
        left, whole = self.likelihood.scan_proposals(
            stems, effect_fit.terms, np.outer([1, 0], posterior.mean), effect_fit.moments.centres
        )
        leaders = kept[: 2 + size // 2]
        # A strong term would crowd the other shapes of a weaker one out of the competitors.
        competitors = [
            *proposer.propose_products(stems, whole, PRODUCTS // 2 // fewer),
            *proposer.propose_products(stems, whole, PRODUCTS // 6, like=kept[: 2 + size]),
        ]
        joining = [
            *proposer.propose_singles(left, SINGLES // 3),
            *proposer.propose_products(stems, left, PRODUCTS // 2 // fewer),
        ]
        moved = [near for term in [*leaders, *competitors[: not self.lean]] for near in proposer.list_neighbours(term)]
        if self.lean:
            # A strong step is already located to within the grid, and all rows can refine its cut further.
            strong = (posterior.inclusion > HIGH_INCLUSION_PROBABILITY) & (
                posterior.mean**2 * posterior.gram.diagonal() > 2 * STRONG_LOG_ODDS
            )
            moved += [
                near
                for term in compress(effect_fit.terms, strong)
                for near in proposer.list_neighbours(term, close=True)
            ]
        leading = _rank_inputs(effect_fit)[: 2 if self.lean else 3]
        local = build_local_families(
            proposer.dictionary, proposer.input_weights, leading, posterior.log_odds > STRONG_LOG_ODDS
        )
        effect_fit = self._weigh_models([*kept, *moved, *competitors, *joining], [*self.standing, *local])
        new_terms = {*competitors, *joining} - {*leaders, *moved}
        new_terms = {term for term in new_terms if len(term) > 1 or term[0].low == term[0].high}
        novelty = (
            effect_fit.posterior.probability
            * effect_fit.posterior.inclusion
            @ [term in new_terms for term in effect_fit.terms]
        )
        return Round(effect_fit, competitors, bool(novelty > HIGH_INCLUSION_PROBABILITY))

    def _select_stems(self, terms: Sequence[Term], with_lines: bool) -> list[Term]:
        """Lines serve because a product of two, or of two flags that differ, shows in neither alone."""
        return list(dict.fromkeys([CONSTANT, *self.proposer.list_stems(terms), *self.lines[: LINE_STEMS * with_lines]]))

    def _weigh_models(self, proposed: Sequence[Term], dense: Sequence[DenseFamily]) -> EffectPosterior:
        """The posterior over sparse terms and families, from one pass over the rows."""
        sparse = list(dict.fromkeys([*proposed, *self.lines, *self.hints]))
        terms = list(dict.fromkeys(chain(sparse, *(family.terms for family in dense))))
        indices, moments = {term: index for index, term in enumerate(terms)}, self.likelihood.compute_moments(terms)
        log_weights = np.full(len(terms), -np.inf)
        log_weights[: len(sparse)] = [*map(self.proposer.compute_log_prior, sparse)]
        widest = MAX_SLAB_SD * self.likelihood.residuals.unit
        sparsity = Sparsity(log_weights, TERM_ODDS * self.odds, TERM_ODDS, widest=widest)
        families = [
            Family(np.array([*map(indices.get, family.terms)]), family.loadings, family.prior * self.odds)
            for family in dense
        ]
        posterior = average_models(moments.gram, moments.links, moments.inflation, sparsity, families, BEAM)
        return EffectPosterior(terms, moments, posterior, self.proportional)


def _rank_inputs(effect_fit: EffectPosterior) -> list[int]:
    """The inputs, in the order of how much of the fitted variation their terms carry."""
    mean, carried = effect_fit.posterior.mean, Counter[int]()
    for term, share in zip(effect_fit.terms, np.abs(mean * (effect_fit.moments.gram @ mean)).tolist(), strict=True):
        carried.update(dict.fromkeys(get_term_inputs(term), share))
    return [j for j, _ in carried.most_common()]
