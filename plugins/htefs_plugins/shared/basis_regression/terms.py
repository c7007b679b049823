"""Terms: products of ramps of some inputs. A ramp serves as a line, a hinge, a soft step or a step."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np
from attrs import evolve, frozen

from htefs_core import Array

# The width of a ramp that stands for a step.
NO_WIDTH = 1e-200


class Factor(NamedTuple):
    """A ramp from 0 where the input is `low` to 1 where it is `high`, less `offset`. With equal ends it is a step."""

    input: int
    low: float
    high: float
    offset: float = 0.0


type Term = tuple[Factor, ...]
CONSTANT: Term = ()


def multiply_factors(*factors: Factor) -> Term:
    return tuple(sorted(factors))


def get_term_inputs(term: Term) -> set[int]:
    return {factor.input for factor in term}


@frozen(eq=False)
class Basis:
    """Terms, laid out to be evaluated together."""

    inputs: Array
    ramps: Array
    """The low end, the high end and the offset of each factor."""
    members: Array
    """The factors of each term, padded with -1."""

    @classmethod
    def from_terms(cls, terms: Sequence[Term]) -> Basis:
        indices: dict[Factor, int] = {}
        padding = [-1] * max([1, *map(len, terms)])
        members = [[indices.setdefault(f, len(indices)) for f in term] + padding[len(term) :] for term in terms]
        table = np.fromiter(chain.from_iterable(indices), float).reshape(-1, 4)
        return cls(table[:, 0].astype(np.intp), table[:, 1:], np.array(members, np.intp).reshape(-1, len(padding)))

    def __len__(self) -> int:
        return len(self.members)

    def __call__(self, inputs: Array) -> Array:
        """A row of values for each term, from a row of values for each input."""
        return self.multiply_members(self.evaluate_factors(inputs))

    def sum_weighted_terms(self, coefficients: Array, inputs: Array) -> Array:
        """`coefficients @ self(inputs)`, without a copy of the terms that are one factor."""
        factors, is_product = self.evaluate_factors(inputs), (self.members[:, 1:] >= 0).any(axis=1)
        total = np.bincount(self.members[:, 0] % len(factors), coefficients * ~is_product, len(factors)) @ factors
        return total + coefficients[is_product] @ evolve(self, members=self.members[is_product]).multiply_members(
            factors
        )

    def evaluate_factors(self, inputs: Array) -> Array:
        """A row for each factor, and a last row of ones for the padding."""
        low, high, offset = self.ramps.T[:, :, None]
        return self._evaluate_ramps(inputs, low, 1 / np.maximum(high - low, NO_WIDTH), offset)

    def evaluate_float32(self, inputs: Array) -> Array:
        """The terms' values in single precision, which halves the time of a pass."""
        low, high, offset = self.ramps.T[:, :, None]
        origins = np.zeros((len(inputs), 1))
        origins[self.inputs] = low
        with np.errstate(over="ignore"):
            singles = (inputs - origins, low - origins[self.inputs], 1 / np.maximum(high - low, 1e-37), offset)
            return self.multiply_members(self._evaluate_ramps(*(single.astype(np.float32) for single in singles)))

    def _evaluate_ramps(self, inputs: Array, low: Array, slope: Array, offset: Array) -> Array:
        table = np.empty((len(low) + 1, inputs.shape[1]), low.dtype)
        values = inputs.take(self.inputs, axis=0, out=table[:-1], mode="clip")
        values -= low
        values *= slope
        values.clip(0.0, 1.0, out=values)
        values -= offset
        table[-1] = 1
        return table

    def multiply_members(self, factors: Array) -> Array:
        values = factors[self.members[:, 0]]
        for further in self.members.T[1:]:
            if len(terms := np.flatnonzero(further >= 0)):
                # Products mostly stand together, and a slice is multiplied in place.
                span = slice(terms[0], terms[-1] + 1)
                values[span] *= factors[further[span]]
        return values
