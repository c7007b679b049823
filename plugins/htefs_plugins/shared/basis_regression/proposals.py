"""Candidate terms: a known stem times one more factor, screened by a score test on the residuals."""

from collections.abc import Iterable, Mapping, Sequence
from math import log

import numpy as np
from attrs import define, field

from htefs_core import Array

from .dictionary import FINE_STEPS, ORDERS, STEPS, BasisDictionary, compute_order_log_prior
from .terms import Factor, Term, multiply_factors

# The rows of the log weights after those of a factor's two sides.
CENTRED, ALONE = 2, 3
# A step on the fine grid has a share of a coarse one's weight.
REFINED = log(STEPS / FINE_STEPS)


def compute_scan_sums(stems: Array, ramps: Array, scores: Array, precision: Array) -> tuple[Array, Array]:
    """What a scan needs of some rows, given the values of the stems and of the dictionary's ramps."""
    scores, precision = scores.astype(np.float32), precision.astype(np.float32)
    return (stems * scores) @ ramps.T, np.array([stems @ scores, stems @ precision, np.square(stems) @ precision])


@define(eq=False)
class Proposer:
    """Proposes terms, and knows the prior weight of each."""

    dictionary: BasisDictionary
    input_weights: Mapping[int, float]
    _log_weights: Array = field(init=False)
    """The log prior weight of each side of each ramp."""
    _ramp_indices: dict[tuple[int, float, float], int] = field(init=False)
    _log_weights_by_ramp: list[list[float]] = field(init=False)
    _add_piecewise_terms: set[tuple[int, float, float]] = field(init=False, factory=set)

    def __attrs_post_init__(self) -> None:
        dictionary, total = self.dictionary, sum(self.input_weights.values())
        weights = dictionary.weights * [self.input_weights[j] / total for j in dictionary.inputs.tolist()]
        self._log_weights = np.log(np.vstack([dictionary.sides.T, np.ones(len(weights))]) * weights + 1e-30)
        self._log_weights_by_ramp = self._log_weights.T.tolist()
        self._ramp_indices = {factor[:3]: index for index, factor in enumerate(dictionary.centred)}

    def compute_log_prior(self, term: Term) -> float:
        total = compute_order_log_prior(len(term))
        for factor in term:
            ramp, offset = factor[:3], factor.offset
            weights = self._log_weights_by_ramp[self._ramp_indices.get(ramp, self.dictionary.indices[factor.input][-1])]
            total += weights[ALONE if len(term) == 1 else int(offset) if offset in (0, 1) else CENTRED]
            total += REFINED * (ramp in self._add_piecewise_terms)
        return total

    def list_stems(self, terms: Iterable[Term]) -> list[Term]:
        """What a further factor may multiply: the terms, each side of a lone factor, and a product's parts."""
        stems: list[Term] = []
        for term in terms:
            if len(term) == 1 and (index := self._ramp_indices.get(term[0][:3])) is not None:
                stems += [
                    (self.dictionary.get_factor(index, side),)
                    for side in range(3)
                    if self.dictionary.sides[index, side]
                ]
            elif len(term) == 1 and term[0].low == term[0].high:
                stems += [(term[0]._replace(offset=offset),) for offset in (0.0, 1.0)]
            elif len(term) > 1:
                stems += [term, *(term[:i] + term[i + 1 :] for i in range(len(term)))]
        return [stem for stem in dict.fromkeys(stems) if len(stem) < len(ORDERS)]

    def propose_singles(self, sums: Sequence[Array], count: int) -> dict[Term, float]:
        """The likeliest lone factors, best first, with their log odds. The scan's first stem must be the constant."""
        dictionary, (score, total, _) = self.dictionary, sums[1][:, 0]
        chi_squares = (sums[0][0] - score * dictionary.means) ** 2 / (total * dictionary.variances)
        log_odds_grid = chi_squares / 2 + self._log_weights[ALONE] + compute_order_log_prior(1)
        return {
            (dictionary.centred[index],): log_odds_grid[index]
            for index in self._select_diverse_indices(log_odds_grid[None], count)
        }

    def propose_products(
        self, stems: Sequence[Term], sums: Sequence[Array], count: int, like: Sequence[Term] = ()
    ) -> dict[Term, float]:
        """The likeliest extensions of the stems after the first, best first, with their log odds.

        With `like`, only those that differ from one of these in the shape of one factor.

        The variances treat the stem and the factor as independent, which is near enough to screen by.
        """
        dictionary, along = self.dictionary, sums[0][1:]
        if not len(along):
            return {}
        score, first, second = sums[1][:, 1:, None]
        means, variances = dictionary.means, dictionary.variances
        base = second * variances + 1e-9 * sums[1][1, 0]
        spread = np.maximum(second - first**2 / sums[1][1, 0], 0)
        given_stem = (along - score * means) ** 2 / base
        alone = [(along - score * side) ** 2 / (base + spread * (means - side) ** 2) for side in (0, 1)]
        log_odds_grid = np.array([*alone, given_stem]) / 2 + self._log_weights[:3, None]
        stem_priors = self._compute_stem_priors(stems)
        best = (
            np.maximum(log_odds_grid.max(axis=0), given_stem / 2 + self._log_weights[ALONE] - 1) + stem_priors[:, None]
        )
        if like:
            best = np.where(self._match_reshaped_terms(stems[1:], like), best, -np.inf)
        proposals: dict[Term, float] = {}
        for flat in self._select_diverse_indices(best, count):
            stem, index = divmod(flat, len(means))
            if best[stem, index] == -np.inf:
                break
            # A factor that adds to its stem may do so on either side, so all of them are weighed.
            adds = given_stem[stem, index] >= max(alone[0][stem, index], alone[1][stem, index])
            sides = (
                np.flatnonzero(dictionary.sides[index]).tolist() if adds else [log_odds_grid[:, stem, index].argmax()]
            )
            for side in sides:
                proposals.setdefault(
                    multiply_factors(*stems[1 + stem], dictionary.get_factor(index, side)), best[stem, index]
                )
        return dict(list(proposals.items())[:count])

    def list_neighbours(self, term: Term, close: bool = False) -> list[Term]:
        """The term with one of its steps moved a little on the fine grid or, if `close`, between the nearest cuts."""
        moved = []
        for i, factor in enumerate(term):
            cuts = self.dictionary.scales[factor.input].cuts
            if factor.low != factor.high or len(cuts) <= STEPS:
                continue
            at, reach = int(cuts.searchsorted(factor.low)), -(-len(cuts) // STEPS) * 3 // 4
            nearest = np.interp(at + np.arange(-8, 9) / 5, np.arange(len(cuts)), cuts)
            for cut in (nearest if close else cuts[max(at - reach, 0) : at + reach + 1]).tolist():
                self._add_piecewise_terms.add((factor.input, cut, cut))
                if len(term) > 1:
                    moved.append(multiply_factors(*term[:i], factor._replace(low=cut, high=cut), *term[i + 1 :]))
                elif (index := self._ramp_indices.get((factor.input, cut, cut))) is not None:
                    moved.append((self.dictionary.centred[index],))
                else:
                    moved.append((Factor(factor.input, cut, cut),))
        return moved

    def _match_reshaped_terms(self, stems: Sequence[Term], terms: Sequence[Term]) -> Array:
        """For each stem and ramp, whether together they are one of the terms but for the ramp's shape."""
        allowed = np.zeros((len(stems), len(self.dictionary.inputs)), bool)
        for term in terms:
            for i, factor in enumerate(term):
                if (rest := term[:i] + term[i + 1 :]) in stems:
                    allowed[stems.index(rest), self.dictionary.indices[factor.input]] = True
        return allowed

    def _compute_stem_priors(self, stems: Sequence[Term]) -> Array:
        return np.array(
            [
                self.compute_log_prior(s) - compute_order_log_prior(len(s)) + compute_order_log_prior(len(s) + 1)
                for s in stems[1:]
            ]
        )

    def _select_diverse_indices(self, log_odds_grid: Array, count: int) -> list[int]:
        """The flat indices of the best merits, half of them each the best of its stem and input."""
        starts = [indices.start for indices in self.dictionary.indices.values()]
        best = np.repeat(
            np.maximum.reduceat(log_odds_grid, starts, axis=1), np.diff([*starts, log_odds_grid.shape[1]]), axis=1
        )
        flat, leaders = log_odds_grid.ravel(), np.flatnonzero(log_odds_grid == best)
        leaders = leaders[np.argsort(-flat[leaders], kind="stable")[: (count + 1) // 2]]
        others = np.argpartition(-flat, count // 2)[: count // 2] if len(flat) > count else np.arange(len(flat))
        chosen = np.union1d(leaders, others)
        return chosen[np.argsort(-flat[chosen], kind="stable")].tolist()
