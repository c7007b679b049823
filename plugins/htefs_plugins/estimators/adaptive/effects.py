"""The fitted effects: small plain data, which hold no row."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from attrs import asdict, frozen

from htefs_core import Array, InputError
from htefs_plugins.shared.chunking import join_chunks
from htefs_plugins.shared.intervals import compute_student_quantile

from .expansion import Expansion

VERSION = 2


@frozen
class Variation:
    """Whether, and by how much, the rows' true effects differ."""

    probability: float
    """The posterior probability that they differ."""
    sd: float
    """Their standard deviation, in the outcome's units."""
    sd_high: float
    """The upper 95% bound of that."""


@frozen(eq=False)
class LevelEffects:
    """What each level of a pooled column adds to the effect. Level 0 stands for the rare and the unseen."""

    input: int
    """The feature that holds the level's number."""
    means: Array
    variances: Array

    def get_level_indices(self, inputs: Array) -> Array:
        return inputs[self.input].astype(np.intp).clip(0, len(self.means) - 1)


@frozen(eq=False)
class RowEffects:
    """Each row's effect and its posterior variance. The inputs are the features and then the prognosis."""

    effect: Expansion
    prognosis: Expansion | None
    levels: Sequence[LevelEffects]
    covariance_factor: Array
    """Its rows, times the effect's terms, are independent errors of the effect with variance 1."""
    variance: float
    """What every row's variance has besides."""

    def get_inputs(self, features: Array) -> Array:
        inputs = np.zeros((features.shape[1] + 1, len(features)))
        inputs[:-1] = features.T
        if self.prognosis:
            inputs[-1] = self.prognosis(inputs)
        return inputs

    def compute_moments(self, features: Array, with_variance: bool) -> Array:
        """A row of effects and, if asked for, a row of their variances."""

        def evaluate_chunk(rows: slice) -> Array:
            inputs = self.get_inputs(features[rows])
            values = self.effect.basis(inputs)
            means = self.effect.coefficients @ values + sum(
                part.means[part.get_level_indices(inputs)] for part in self.levels
            )
            if not with_variance:
                return means[None]
            errors = self.covariance_factor @ values
            others = self.variance + sum(part.variances[part.get_level_indices(inputs)] for part in self.levels)
            return np.array([means, np.einsum("ri,ri->i", errors, errors) + others])

        return join_chunks(evaluate_chunk, len(features), len(self.effect.basis) + features.shape[1])

    def compute_contributions(self, features: Array) -> Array:
        """A row for each feature."""

        def evaluate_chunk(rows: slice) -> Array:
            inputs = self.get_inputs(features[rows])
            shares = self.effect.compute_contributions(inputs)
            if self.prognosis:
                # What the prognosis contributes is shared among its columns as the prognosis itself is.
                ratio = np.divide(shares[-1], inputs[-1], out=np.zeros(inputs.shape[1]), where=inputs[-1] != 0)
                shares += ratio * self.prognosis.compute_contributions(inputs)
            for part in self.levels:
                shares[part.input] += part.means[part.get_level_indices(inputs)]
            return shares[:-1]

        return join_chunks(evaluate_chunk, len(features), 4 * len(self.effect.basis))

    def find_used_inputs(self) -> set[int]:
        """The inputs that move the effect."""
        expansions = [self.effect, *([self.prognosis] if self.prognosis else [])]
        return {j for part in expansions for j in part.basis.inputs.tolist()} | {part.input for part in self.levels}

    def to_data(self) -> dict[str, Any]:
        return {
            "effect": self.effect.to_data(),
            "prognosis": self.prognosis and self.prognosis.to_data(),
            "levels": [asdict(level) for level in self.levels],
            "covariance_factor": self.covariance_factor.astype(np.float32),
            "variance": self.variance,
        }

    @classmethod
    def from_data(cls, data: Mapping[str, Any]) -> RowEffects:
        levels = [
            LevelEffects(level["input"], np.asarray(level["means"]), np.asarray(level["variances"]))
            for level in data["levels"]
        ]
        return cls(
            Expansion.from_data(data["effect"]),
            data["prognosis"] and Expansion.from_data(data["prognosis"]),
            levels,
            np.asarray(data["covariance_factor"], float).reshape(-1, len(data["effect"]["coefficients"])),
            data["variance"],
        )


@frozen(eq=False)
class AdaptiveEffects:
    rows: RowEffects
    owners: Sequence[int]
    """The node of each feature."""
    bounds: tuple[float, float]
    """Effects are clipped to these, because products extrapolate badly outside the training rows."""
    limit: float | None
    """No interval goes beyond plus or minus this."""
    average: float
    standard_error: float
    freedom: float
    critical_value: float
    """Student's quantile for a 95% interval."""
    variation: Variation
    modifiers: Sequence[int]
    population: str
    notes: Sequence[str]
    outcome_range: float | None = None
    """The greatest width of a row's interval: given one arm's mean, the outcome's range bounds the other's."""

    def predict(self, features: Array) -> Array:
        return self.rows.compute_moments(features, with_variance=False)[0].clip(*self.bounds)

    def interval(self, features: Array, alpha: float) -> tuple[Array, Array]:
        means, variances = self.rows.compute_moments(features, with_variance=True)
        margins = self._get_critical_value(alpha) * np.sqrt(variances)
        return self._clip_interval(means.clip(*self.bounds), np.minimum(margins, (self.outcome_range or np.inf) / 2))

    def average_interval(self, alpha: float) -> tuple[float, float]:
        low, high = self._clip_interval(self.average, self._get_critical_value(alpha) * self.standard_error)
        return float(low), float(high)

    def _get_critical_value(self, alpha: float) -> float:
        return self.critical_value if alpha == 0.05 else compute_student_quantile(self.freedom, alpha)

    def _clip_interval(self, centre: Array | float, margin: Array | float) -> tuple[Array, Array]:
        limit = self.limit or np.inf
        return np.maximum(centre - margin, -limit), np.minimum(centre + margin, limit)

    @property
    def reference(self) -> float:
        """The effect in a typical row. A row's `contributions` add up to its effect less this."""
        return self.rows.effect.reference

    def contributions(self, features: Array) -> dict[int, Array]:
        """For each column that the effect uses, how far it moves each row's effect from the `reference`."""
        shares, owners = self.rows.compute_contributions(features), np.array(self.owners)
        nodes = sorted({self.owners[j] for j in self.rows.find_used_inputs() if j < len(owners)})
        return {node: shares[owners == node].sum(axis=0) for node in nodes}

    def to_data(self) -> dict[str, Any]:
        """Nested dicts and lists of JSON values and numpy arrays."""
        return {
            "version": VERSION,
            **self.rows.to_data(),
            "owners": list(self.owners),
            "bounds": list(self.bounds),
            "limit": self.limit,
            "average": {"value": self.average, "standard_error": self.standard_error, "freedom": self.freedom},
            "critical_value": self.critical_value,
            "variation": asdict(self.variation),
            "modifiers": list(self.modifiers),
            "population": self.population,
            "notes": list(self.notes),
            "outcome_range": self.outcome_range,
        }

    @classmethod
    def from_data(cls, data: Mapping[str, Any]) -> AdaptiveEffects:
        if data["version"] > VERSION:
            raise InputError(
                f"These effects are in format {data['version']}, but this htefs reads up to {VERSION}. Upgrade it."
            )
        return cls(
            RowEffects.from_data(data),
            data["owners"],
            tuple(data["bounds"]),
            data["limit"],
            data["average"]["value"],
            data["average"]["standard_error"],
            data["average"]["freedom"],
            data["critical_value"],
            Variation(**data["variation"]),
            data["modifiers"],
            data["population"],
            data["notes"],
            data["outcome_range"] if data["version"] > 1 else None,
        )
