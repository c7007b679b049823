"""The prognosis as a modifier: most real effects grow or shrink with a row's baseline risk."""

from collections.abc import Mapping, Sequence

import numpy as np
from attrs import evolve, frozen

from htefs_core import Array
from htefs_plugins.shared.basis_regression.dictionary import BasisDictionary
from htefs_plugins.shared.basis_regression.model import BasisRegression, Kind, Sample, fit_ridge
from htefs_plugins.shared.basis_regression.terms import CONSTANT, Basis, Term, get_term_inputs
from htefs_plugins.shared.nuisance import Scores
from htefs_plugins.shared.nuisance.design_matrix import NuisanceDesignMatrix
from htefs_plugins.shared.nuisance.outcome import OutcomeModel

from .expansion import Expansion
from .families import build_prognostic_ramps

# The prognosis's prior weight as a modifier, against that of all the columns.
WEIGHT = 0.08
# This share of the columns' prior weight goes by how much they predict the outcome.
PREDICTIVE = 0.4
# The prognosis holds some of the effect itself, so in products it would crowd out the columns that it is made of.
IN_PRODUCTS = 0.05


@frozen(eq=False)
class Prognosis:
    """The part of the outcome's model that the modifiers make up, scaled to variance 1 and 0 in the typical row."""

    expansion: Expansion
    by_fold: Array
    """The coefficients from the rows outside each fold."""
    values: Array
    """Out of fold."""
    sample: Sample
    """Its inputs are the modifiers and the prognosis, which replaces the treatment."""
    weights: Mapping[int, float]
    """The prior weight of each of the sample's inputs."""
    found: Sequence[Term]
    """The terms that the outcome's search found, without the treatment."""

    @classmethod
    def from_outcome_model(cls, model: OutcomeModel, weights: Mapping[int, float]) -> Prognosis:
        """`weights` has the inputs that may modify the effect."""
        table, (terms, coefficients), probe = model.table, model.extract_prognosis(), model.table.sample.take_probe()
        allowed = [index for index, term in enumerate(terms) if get_term_inputs(term) <= weights.keys()]
        terms, coefficients = [terms[index] for index in allowed], coefficients[:, allowed]
        parts = coefficients[0, :, None] * Basis.from_terms(terms)(probe)
        spread, strengths = parts.sum(axis=0).std(), dict.fromkeys(weights, 0.0)
        for term, size in zip(terms, parts.std(axis=1).tolist(), strict=True):
            for j in get_term_inputs(term):
                strengths[j] += size
        # With one input, the prognosis says nothing that the input's own curves do not.
        if np.count_nonzero([*strengths.values()]) < 2 or spread < 1e-6 * table.problem.outcome.std():
            terms, coefficients, spread = terms[:1], np.zeros((len(coefficients), 1)), np.float64(1)
        whole = Expansion.from_terms(terms, coefficients[0] / spread, probe)
        expansion, by_fold = whole.add_constant(-whole.reference), coefficients[1:] / spread
        by_fold[:, 0] -= whole.reference
        values = table.predict_out_of_fold(expansion.basis, by_fold[:, None])[0]
        sample = _append_prognosis(table.sample.select_subset(list(weights)), values[table.sampled])
        scale = PREDICTIVE * sum(weights.values()) / (sum(strengths.values()) or 1.0)
        weights = {j: (1 - PREDICTIVE) * weight + scale * strengths[j] for j, weight in weights.items()}
        if table.arm in sample.dictionary.indices:
            weights[table.arm] = WEIGHT * sum(weights.values())
        selected_terms = [
            term for term in model.list_selected_terms() if term and get_term_inputs(term) <= strengths.keys()
        ]
        return cls(expansion, by_fold, values, sample, weights, selected_terms)

    @property
    def input(self) -> int:
        return len(self.sample.inputs) - 1

    def estimate_effect_variance(self, effect: Expansion) -> float:
        """The mean variance that the prognosis's own error gives the effect, by the jackknife over the folds."""
        inputs = self.sample.take_probe()[:, ::4].copy()
        values = self.expansion.basis(inputs)
        error = np.sqrt((len(self.by_fold) - 1) * (self.by_fold @ values).var(axis=0))
        inputs[-1] = self.expansion.coefficients @ values + error
        above = effect(inputs)
        inputs[-1] -= 2 * error
        return float(np.mean((above - effect(inputs)) ** 2)) / 4


def _append_prognosis(sample: Sample, prognosis: Array) -> Sample:
    """The prognosis is never trimmed, since its tail is where effects are largest."""
    inputs = np.vstack([sample.inputs[:-1], prognosis])
    added_dictionary = BasisDictionary.fit(inputs[-1:], [len(inputs) - 1], trimmed=False)
    added_dictionary = evolve(added_dictionary, sides=IN_PRODUCTS * added_dictionary.sides)
    return Sample(
        inputs, sample.dictionary + added_dictionary, np.concatenate([sample.ramps, added_dictionary(inputs)])
    )


def fit_proportional_shape(table: NuisanceDesignMatrix, scores: Scores, sample: Sample) -> BasisRegression | None:
    """How a constant odds ratio, or a constant ratio of amounts, varies along the prognosis, if the outcome has one."""
    if table.arm not in sample.dictionary.indices or table.problem.outcome.min() < 0:
        return None
    baseline = scores.expected[table.sampled].mean(axis=1)
    baseline = baseline.clip(0, np.quantile(baseline, 0.995))
    line, *hinges = build_prognostic_ramps(sample.dictionary, table.arm)
    terms: dict[Term, int] = {CONSTANT: Kind.FREE, (line,): Kind.FREE}
    terms.update(((hinge,), Kind.CURVE) for hinge in hinges)
    shape = baseline * (1 - baseline) if table.problem.is_probability else baseline
    return fit_ridge(sample, terms, shape, table.weights[table.sampled])
