"""The protocol of a featurizer, which makes the encoding choices that depend on statistics of the rows."""

from typing import Protocol

from ..data.problem import Array, Problem


class Featurizer(Protocol):
    """Only `are_codes` is required. The default featurizer supplies any other method that yours lacks."""

    def are_codes(self, problem: Problem, node: int) -> bool:
        """Return True if the integer column `node` holds codes, such as shop numbers. It then becomes a category."""

    def fill(self, values: Array) -> float:
        """Return the value to impute, given the observed `values`. It is stored, so it must not disclose a row."""

    def pool(self, codes: Array, treatment: Array, outcome: Array, weights: Array | None) -> Array:
        """For a high-cardinality category, return a row per code: its treated share and mean untreated outcome."""

    def relevance(self, values: Array, outcome: Array) -> float:
        """Return the key that numbers the nodes in descending order, so that no plugin depends on column order."""
