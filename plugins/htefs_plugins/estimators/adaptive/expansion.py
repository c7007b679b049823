"""A weighted sum of terms, as plain data, and how much of it each input accounts for."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from attrs import evolve, frozen

from htefs_core import Array
from htefs_plugins.shared.basis_regression.terms import Basis, Term

# Gauss-Legendre points on (0, 1). They integrate the gradient of a product of up to four factors exactly.
QUADRATURE = 0.5 + np.array([-0.5, 0.5]) / np.sqrt(3)


@frozen(eq=False)
class Expansion:
    basis: Basis
    coefficients: Array
    typical: Array
    """Each factor's value in a typical row, from which contributions are measured."""

    @classmethod
    def from_terms(cls, terms: Sequence[Term], coefficients: Array, inputs: Array) -> Expansion:
        basis = Basis.from_terms(terms)
        return cls(basis, coefficients, basis.evaluate_factors(inputs).mean(axis=1))

    def __call__(self, inputs: Array) -> Array:
        return self.basis.sum_weighted_terms(self.coefficients, inputs)

    def add_constant(self, amount: float) -> Expansion:
        """The first term is the constant."""
        return evolve(self, coefficients=np.append(self.coefficients[0] + amount, self.coefficients[1:]))

    def zero_typical_input(self, j: int) -> Expansion:
        """Set input `j` to 0 in the typical row."""
        at_zero = self.basis.evaluate_factors(np.zeros((self.basis.inputs.max() + 1, 1)))[:, 0]
        return evolve(self, typical=np.where([*(self.basis.inputs == j), False], at_zero, self.typical))

    @property
    def reference(self) -> float:
        """The value in the typical row."""
        return float(self.coefficients @ self.basis.multiply_members(self.typical[:, None])[:, 0])

    def compute_contributions(self, inputs: Array) -> Array:
        """A row for each input: the Shapley values of its factors, which add up to the value less the `reference`."""
        members, typical = self.basis.members, self.typical[:, None]
        moves = self.basis.evaluate_factors(inputs) - typical
        alone, slopes = (members[:, 1:] < 0).all(axis=1), np.zeros(moves.shape)
        slopes[members[alone, 0]] = self.coefficients[alone, None]
        products, halves = members[~alone], self.coefficients[~alone] / 2
        for share in QUADRATURE if len(products) else ():
            along = (typical + share * moves)[products]
            for slot in range(members.shape[1]):
                owners = (np.arange(len(moves))[:, None] == products[:, slot]) * halves
                slopes += owners @ np.delete(along, slot, axis=1).prod(axis=1)
        return (np.arange(len(inputs))[:, None] == self.basis.inputs) @ (slopes * moves)[:-1]

    def to_data(self) -> dict[str, Any]:
        return {
            "inputs": self.basis.inputs,
            "ramps": self.basis.ramps,
            "members": self.basis.members,
            "coefficients": self.coefficients,
            "typical": self.typical,
        }

    @classmethod
    def from_data(cls, data: Mapping[str, Any]) -> Expansion:
        ramps = np.asarray(data["ramps"], float).reshape(-1, 3)
        basis = Basis(np.asarray(data["inputs"], np.intp), ramps, np.asarray(data["members"], np.intp))
        return cls(basis, np.asarray(data["coefficients"], float), np.asarray(data["typical"], float))
