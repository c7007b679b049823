"""What BNN and TARNet share: their settings, and a fitted net that needs only numpy."""

from typing import ClassVar

import numpy as np
from attrs import evolve, field, frozen, validators

from htefs_core import Array, Problem
from htefs_plugins.shared.parameters import require_integer
from htefs_plugins.shared.regression.moments import Standardiser, get_row_weights, split_row_chunks

type Layers = list[tuple[Array, Array]]


@frozen(kw_only=True)
class NetSettings:
    offers: ClassVar = ("weights", "groups")
    extra: ClassVar = ("nets", "torch")
    bootstrap_draws: ClassVar = 20

    width: int = field(default=64, validator=require_integer(1))
    depth: int = field(default=2, validator=require_integer(1))
    epochs: int = field(default=300, validator=require_integer(1))
    patience: int = field(default=15, validator=require_integer(1))
    learning_rate: float = field(default=0.002, converter=float, validator=validators.gt(0))
    weight_decay: float = field(default=0.005, converter=float, validator=validators.ge(0))
    device: str = field(default="cpu", validator=validators.instance_of(str))


@frozen(eq=False)
class NetEffects:
    """The trained weights as arrays, so a net from a GPU pickles, and predicts where there is no GPU or torch."""

    standardise: Standardiser
    representation: Layers
    heads: list[Layers]
    """One for each arm, or a single one that takes the treatment as its last input."""
    outcome_scale: float
    limit: float
    epochs: int
    """How many passes over the rows were made before training stopped."""
    offset: float = 0.0

    def predict(self, features: Array) -> Array:
        control, treated = self._predict_outcomes(features)
        return np.clip(treated - control + self.offset, -self.limit, self.limit)

    def compute_representation(self, features: Array) -> Array:
        return _apply_elu(_apply_layers(self.representation, self.standardise(features)))

    def recenter_outcomes(self, features: Array, problem: Problem) -> NetEffects:
        """With no mean residual left in either arm. Weight decay and early stopping pull the arms together."""
        fitted = np.hstack([self._predict_outcomes(features[rows]) for rows in split_row_chunks(len(features), 256)])
        residuals, weights = problem.outcome - fitted, get_row_weights(problem)
        control, treated = (np.average(residuals[arm], weights=weights * (problem.treatment == arm)) for arm in (0, 1))
        return evolve(self, offset=treated - control)

    def _predict_outcomes(self, features: Array) -> Array:
        """A row for each arm, in the outcome's units but about its mean."""
        shared = self.compute_representation(features)
        if len(self.heads) == 2:
            control, treated = (_apply_layers(head, shared) for head in self.heads)
        else:
            control, treated = (
                _apply_layers(self.heads[0], np.c_[shared, np.full(len(shared), arm)]) for arm in (0, 1)
            )
        return self.outcome_scale * np.stack([control[:, 0], treated[:, 0]])


def _apply_layers(layers: Layers, values: Array) -> Array:
    for weight, bias in layers[:-1]:
        values = _apply_elu(values @ weight.T + bias)
    weight, bias = layers[-1]
    return values @ weight.T + bias


def _apply_elu(values: Array) -> Array:
    return np.maximum(values, 0) + np.expm1(np.minimum(values, 0))
