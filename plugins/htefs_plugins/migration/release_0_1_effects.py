"""The effect models of htefs 0.1.0, which give its pickles the effects and intervals that they gave.

`htefs_core.load` finds each class here under the name that it had.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, ndtri, stdtrit

from htefs_core import OUTCOME, TREATMENT, Array, Problem

SIGNS = np.array([-1.0, 1.0])


class LegacyState:
    def __getattr__(self, name: str) -> Any:
        """For the type checker: the attributes come from the pickle."""
        raise AttributeError(name)


def _get_effect_limit(problem: Problem) -> float:
    return 1.0 if problem.kind(OUTCOME) == "binary" else np.inf


class Factor(NamedTuple):
    input: int
    shape: int
    knot: float
    share: float


class Standardiser(LegacyState):
    def __call__(self, features: Array) -> Array:
        return (features - self.means) * self.scale


class Curves(LegacyState):
    def __call__(self, values: Array, shape: int) -> Array:
        u = (np.clip(values, self.low, self.high) - self.centre) / self.scale
        radius = np.sqrt(1 + 0.6 * u * u)
        shapes = (1, (values - self.centre) / self.scale, radius, u / radius, radius**-2, u / radius**3)
        return np.asarray(sum(weight * one for weight, one in zip(self.mixing[shape], shapes, strict=True)))


class Alphabet(LegacyState):
    def evaluate_term(self, factors: tuple[Factor, ...], inputs: list[Array]) -> Array:
        product = np.ones(1)
        for f in factors:
            values = inputs[f.input]
            product = product * ((values > f.knot) - f.share if f.shape < 0 else self.curves[f.input](values, f.shape))
        return product


class Contrast(LegacyState):
    def __call__(self, features: Array) -> Array:
        return self.mean @ self._evaluate_terms(features)

    def compute_variance(self, features: Array) -> Array:
        values = self._evaluate_terms(features)
        is_curved = [any(factor.shape > 0 for factor in term) for term in self.terms]
        variance = np.maximum(((self.covariance @ values) * values).sum(axis=0), 0)
        variance += (0.2 * np.linalg.norm(self.mean[is_curved])) ** 2
        if self.risk_score:
            straight = self.risk_score.standardise(features)
            risk_error = np.sqrt(
                np.maximum(((straight @ self.risk_score.posterior.covariance) * straight).sum(axis=1), 0)
            )
            variance += (self.mean @ (self._evaluate_terms(features, risk_error) - values)) ** 2
        return variance

    def _evaluate_terms(self, features: Array, risk_shift: Array | float = 0.0) -> Array:
        risk, ones = self.risk_score, np.ones(len(features))
        inputs = [ones, *features.T, *([risk.standardise(features) @ risk.posterior.mean + risk_shift] if risk else [])]
        return np.reshape(
            [self.alphabet.evaluate_term(term, inputs) * ones for term in self.terms], (-1, len(features))
        )


class Paths(LegacyState):
    def __call__(self, features: Array) -> Array:
        blocks = np.array_split(features, len(features) // 1000 + 1)
        return np.concatenate([self._simulate_effects(block) for block in blocks])

    def _simulate_effects(self, features: Array) -> Array:
        zeros = np.zeros((2, len(features), 1))
        values = {TREATMENT: zeros + np.arange(2).reshape(2, 1, 1)}
        for step in self.equations:
            inputs = [*(values[node] for node in step.carriers), *(features[:, [j]] for j in step.positions)]
            terms = zip(step.surface.coefficients, step.surface.terms, strict=True)
            mean = sum((weight * step.surface.alphabet.evaluate_term(term, inputs) for weight, term in terms), zeros)
            mean = expit(mean) if step.logistic else mean
            values[step.node] = mean + step.noise * (np.sqrt(mean * (1 - mean)) if step.logistic else 1)
        return SIGNS @ values[OUTCOME].mean(axis=2)


class Block(LegacyState):
    def replace(self, positions: list[int], features: Array) -> Array:
        factors = self.standardise(features[:, positions]) @ self.weights
        return np.column_stack([np.delete(features, positions, axis=1), factors])


class AdaptiveEffects(LegacyState):
    def predict(self, features: Array) -> Array:
        features = self.condense(features)
        return np.clip(sum((part(features) for part in self.parts), np.full(len(features), self.level)), *self.bounds)

    def interval(self, features: Array, alpha: float) -> tuple[Array, Array]:
        centre, features = self.predict(features), self.condense(features)
        variance = 1.1 * self.direct.compute_variance(features) + 0.5 * self.orthogonal.standard_error**2
        spread = np.sqrt(variance + (self.direct(features) - centre) ** 2 / 4)
        margin = stdtrit(self.orthogonal.freedom, 1 - alpha / 2) * spread
        return np.maximum(centre - margin, -self.limit), np.minimum(centre + margin, self.limit)

    def average_interval(self, alpha: float) -> tuple[float, float]:
        mean = self.orthogonal
        low, high = mean.value + SIGNS * stdtrit(mean.freedom, 1 - alpha / 2) * mean.standard_error
        return max(min(low, self.average), -self.limit), min(max(high, self.average), self.limit)


class LinearArms(LegacyState):
    def forget_rows(self) -> None:
        self.centre, self.limit = self.design.centre, _get_effect_limit(vars(self).pop("design").problem)

    def predict(self, features: Array) -> Array:
        return np.clip(self._build_terms(features) @ (SIGNS @ self.coefficients), -self.limit, self.limit)

    def _build_terms(self, features: Array) -> Array:
        return np.column_stack([np.ones(len(features)), features - self.centre])


class RobustLinearArms(LinearArms):
    def forget_rows(self) -> None:
        """The sandwich covariance (HC3) of the coefficients and, last, of the average."""
        problem, columns = self.design.problem, self.design.columns
        super().forget_rows()
        terms, arms = self._build_terms(problem.matrix(columns)), problem.treatment.astype(int)
        weights = np.ones(len(arms)) if problem.weights is None else problem.weights
        contributions = weights[:, None] * np.where(arms[:, None], *(terms @ self.inverse_grams[::-1]))
        residuals = problem.outcome - (terms * self.coefficients[arms]).sum(axis=1)
        moves = (
            contributions
            * (SIGNS[arms] * residuals / np.maximum(1 - (contributions * terms).sum(axis=1), 1e-4))[:, None]
        )
        mean_terms = np.average(terms, axis=0, weights=weights)
        spread = weights * ((terms - mean_terms) @ (SIGNS @ self.coefficients)) / weights.sum()
        influence = np.column_stack([moves, moves @ mean_terms + spread])
        if problem.groups is not None:
            influence = np.column_stack([np.bincount(problem.groups, item) for item in influence.T])
            influence *= np.sqrt(len(influence) / (len(influence) - 1))
        self.covariance, self.freedom = influence.T @ influence, len(influence) - 1

    def interval(self, features: Array, alpha: float) -> Array:
        terms = self._build_terms(features)
        return self._compute_bounds(
            self.predict(features), ((terms @ self.covariance[:-1, :-1]) * terms).sum(axis=1), alpha
        )

    def average_interval(self, alpha: float) -> Array:
        return self._compute_bounds(self.average, self.covariance[-1, -1], alpha)

    def _compute_bounds(self, centre: Any, variance: Any, alpha: float) -> Array:
        margin = stdtrit(self.freedom, 1 - alpha / 2) * np.sqrt(np.maximum(variance, 0))
        return np.clip([centre - margin, centre + margin], -self.limit, self.limit)


def _ensure_one_feature(features: Array) -> Array:
    return features if features.shape[1] else np.zeros((len(features), 1))


class QuickRegressor(LegacyState):
    def predict(self, X: Array) -> Array:
        return X @ self.coef_ + self.intercept_ + (self.trees_.predict(X, raw_score=True) if self.trees_ else 0)


class QuickClassifier(QuickRegressor):
    def predict_proba(self, X: Array) -> Array:
        return expit(np.outer(self.predict(X), SIGNS))


class Layout(LegacyState):
    def __call__(self, features: Array) -> Array | None:
        if self.optional and not self.places:
            return None
        chosen = _ensure_one_feature(features if len(self.places) == features.shape[1] else features[:, self.places])
        return np.column_stack([np.ones(len(features)), chosen]) if self.carries_weights else chosen


class EconmlEffects(LegacyState):
    def forget_rows(self) -> None:
        self.limit = _get_effect_limit(vars(self).pop("problem"))

    def predict(self, features: Array) -> Array:
        return self._broadcast_to_rows(self.model.effect(self.layout(features)), len(features))

    def _broadcast_to_rows(self, effects: Array, n_rows: int) -> Array:
        return np.clip(np.broadcast_to(np.ravel(effects), n_rows), -self.limit, self.limit)


class EconmlInference(EconmlEffects):
    def forget_rows(self) -> None:
        features = self.problem.matrix(self.selection.kept)
        super().forget_rows()
        self.centre, self.error = self._estimate_average(features)

    def _estimate_average(self, features: Array) -> tuple[float, float]:
        return self.predict(features).mean(), np.ravel(self.model.ate_inference(self.layout(features)).stderr_mean)[0]

    def interval(self, features: Array, alpha: float) -> list[Array]:
        ends = self.model.effect_interval(self.layout(features), alpha=alpha)
        return [self._broadcast_to_rows(end, len(features)) for end in ends]

    def average_interval(self, alpha: float) -> Array:
        return self._broadcast_to_rows(self.centre + SIGNS * ndtri(1 - alpha / 2) * self.error, 2)


class ForestEffects(EconmlInference):
    def _estimate_average(self, features: Array) -> tuple[float, float]:
        return np.ravel(self.model.ate_)[0], np.ravel(self.model.ate_stderr_)[0]


class GrfEffects(LegacyState):
    def predict(self, features: Array) -> Array:
        return np.clip(self.model.predict(_ensure_one_feature(features)).ravel(), -self.limit, self.limit)


class GrfInference(GrfEffects):
    def interval(self, features: Array, alpha: float) -> Array:
        ends = self.model.predict_interval(_ensure_one_feature(features), alpha=alpha)
        return np.clip(np.reshape(ends, (2, -1)), -self.limit, self.limit)


class CausalmlEffects(LegacyState):
    def predict(self, features: Array) -> Array:
        answer = np.reshape(self.model.predict(_ensure_one_feature(features)), (len(features), -1))
        return np.clip(answer[:, 0] if answer.shape[1] == 1 else answer[:, 1] - answer[:, 0], -self.limit, self.limit)
