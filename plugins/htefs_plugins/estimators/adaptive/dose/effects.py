"""The fitted surface over the dose and the covariates: plain data that holds no rows."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from attrs import asdict, frozen

from htefs_core import Array, InputError
from htefs_plugins.shared.chunking import join_chunks
from htefs_plugins.shared.dose.response import Curve, DoseResponse
from htefs_plugins.shared.intervals import compute_student_quantile

from ..effects import RowEffects
from ..expansion import Expansion
from .distribution import DoseDistribution

VERSION = 1


@frozen(eq=False)
class Component:
    """A row's curve departs from the average by `modifier` times `shape`."""

    modifier: RowEffects
    bounds: tuple[float, float]
    """Of the modifier function, whose products extrapolate badly."""
    shape: Curve

    def compute_moments(self, features: Array, with_variance: bool) -> Array:
        moments = self.modifier.compute_moments(features, with_variance)
        moments[0] = moments[0].clip(*self.bounds)
        return moments


@frozen(eq=False)
class DoseEffects:
    """`predict` gives each row's slope: the mean derivative over the doses that rows like it receive."""

    response: DoseResponse
    components: Sequence[Component]
    distribution: DoseDistribution
    owners: Sequence[int]
    """The node of each feature."""
    average: float
    standard_error: float
    freedom: float
    variation_probability: float
    modifiers: Sequence[int]
    notes: Sequence[str]

    def predict(self, features: Array) -> Array:
        return self.compute_moments(features, self.predict_derivatives, with_variance=False)[0]

    def interval(self, features: Array, alpha: float) -> tuple[Array, Array]:
        means, variances = self.compute_moments(features, self.predict_derivatives, with_variance=True)
        return self.build_interval(means, np.sqrt(variances), alpha)

    def average_interval(self, alpha: float) -> tuple[float, float]:
        low, high = self.build_interval(self.average, self.standard_error, alpha)
        return float(low), float(high)

    def select_contrast(self, low_dose: float, high_dose: float) -> DoseContrast:
        return DoseContrast(self, self.response.basis.evaluate(np.array([low_dose, high_dose])))

    def predict_increments(self, features: Array) -> Array:
        increments = np.tile(self.response.curve.increments[:, None], len(features))
        for component in self.components:
            increments += np.outer(component.shape.increments, component.compute_moments(features, False)[0])
        return increments

    def predict_curves(self, features: Array, doses: Array) -> Array:
        return self.response.basis.evaluate(doses).T @ self.predict_increments(features)

    def predict_derivatives(self, features: Array) -> Array:
        return self.distribution.interpolate(self.distribution.derivatives, features)

    def predict_support(self, features: Array) -> Array:
        return self.distribution.interpolate(self.distribution.ranges, features).clip(*self.response.support)

    def contributions(self, features: Array) -> dict[int, Array]:
        """For each modifier, how far it moves each row's slope from that of a typical row with the same doses."""
        derivatives, owners = self.predict_derivatives(features), np.array(self.owners)
        shares = sum(
            component.modifier.compute_contributions(features) * (component.shape.increments @ derivatives)
            for component in self.components
        )
        nodes = {
            self.owners[j]
            for component in self.components
            for j in component.modifier.find_used_inputs()
            if j < len(owners)
        }
        return {node: np.asarray(shares)[owners == node].sum(axis=0) for node in sorted(nodes)}

    def compute_moments(self, features: Array, get_contrasts: Callable[[Array], Array], with_variance: bool) -> Array:
        """A row of contrasts of the rows' curves and, if requested, a row of their variances."""

        def compute_chunk(rows: slice) -> Array:
            chunk = features[rows]
            contrasts, curve = get_contrasts(chunk), self.response.curve
            moments = np.zeros((1 + with_variance, len(chunk)))
            moments[0] = curve.increments @ contrasts
            if with_variance:
                moments[1] = curve.compute_variance(contrasts)
            for component in self.components:
                modifier, size = component.compute_moments(chunk, with_variance), component.shape.increments @ contrasts
                moments[0] += modifier[0] * size
                if with_variance:
                    moments[1] += modifier[1] * size**2 + modifier[0] ** 2 * component.shape.compute_variance(contrasts)
            return moments

        return join_chunks(compute_chunk, len(features), features.shape[1] + self.response.basis.size)

    def build_interval(self, centre: Array | float, error: Array | float, alpha: float) -> tuple[Array, Array]:
        margin = compute_student_quantile(self.freedom, alpha) * error
        return centre - margin, centre + margin

    def to_data(self) -> dict[str, Any]:
        """Nested dicts and lists of JSON values and NumPy arrays."""
        distribution = self.distribution
        return {
            **asdict(self, recurse=False),
            "dose_version": VERSION,
            "response": self.response.to_data(),
            "components": [
                {"modifier": component.modifier.to_data(), "bounds": component.bounds, "shape": asdict(component.shape)}
                for component in self.components
            ],
            "distribution": asdict(distribution, recurse=False)
            | {"index": distribution.index and distribution.index.to_data()},
        }

    @classmethod
    def from_data(cls, data: Mapping[str, Any]) -> DoseEffects:
        values, distribution = dict(data), data["distribution"]
        if (version := values.pop("dose_version")) != VERSION:
            raise InputError(f"These effects have dose_version={version}, but this htefs reads {VERSION}. Upgrade it.")
        values["response"] = DoseResponse.from_data(data["response"])
        values["components"] = [
            Component(
                RowEffects.from_data(component["modifier"]),
                tuple(component["bounds"]),
                Curve.from_data(component["shape"]),
            )
            for component in data["components"]
        ]
        values["distribution"] = DoseDistribution(
            distribution["index"] and Expansion.from_data(distribution["index"]),
            *(np.asarray(distribution[name], float) for name in ("grid", "derivatives", "ranges")),
        )
        return cls(**values)


@frozen(eq=False)
class DoseContrast:
    """Each row's effect of changing its dose from one value to another."""

    surface: DoseEffects
    ramps: Array
    """The basis at the two doses, in two columns."""

    def predict(self, features: Array) -> Array:
        return self._clip_effects(self.surface.compute_moments(features, self._get_contrast, with_variance=False)[0])

    def interval(self, features: Array, alpha: float) -> tuple[Array, Array]:
        means, variances = self.surface.compute_moments(features, self._get_contrast, with_variance=True)
        if self._get_contrast(features).any():
            variances += self.surface.response.curve.compute_step_variance(self.ramps).sum()
        low, high = self.surface.build_interval(self._clip_effects(means), np.sqrt(variances), alpha)
        return self._clip_effects(low), self._clip_effects(high)

    def _get_contrast(self, features: Array) -> Array:
        return np.diff(self.ramps)

    def _clip_effects(self, effects: Array) -> Array:
        return effects if self.surface.response.outcome_bounds is None else effects.clip(-1, 1)
