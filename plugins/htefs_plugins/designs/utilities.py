"""What several designs need: what they add to the columns, and winsorised regressors."""

from collections.abc import Callable, Hashable, Sequence

import numpy as np
from attrs import evolve, frozen

from htefs_core import OUTCOME, Array, Identifiers, Problem
from htefs_plugins.shared.sampling import subsample_rows


def get_identifier_codes(problem: Problem) -> dict[Hashable, Array]:
    """By label, each row's code in the columns that may identify units; -1 if it is missing."""
    identifiers = problem.get_state(Identifiers)
    return {label: codes for label, (codes, _) in identifiers.columns.items()} if identifiers else {}


def add_artefacts(problem: Problem, compute_artefact: Callable[[int], Array | None]) -> Problem:
    """The problem with what a design adds to each of its continuous nodes, where it adds anything."""
    nodes = (node for node in (OUTCOME, *problem.columns) if problem.kind(node) == "continuous")
    artefacts = {node: values for node in nodes if (values := compute_artefact(node)) is not None}
    return evolve(problem, artefacts={**problem.artefacts, **artefacts})


@frozen(eq=False)
class Regressors:
    """The standardised features of some columns, with outliers winsorised."""

    problem: Problem
    positions: Array
    bounds: Array
    means: Array
    scales: Array

    @classmethod
    def from_problem(cls, problem: Problem, columns: Sequence[int]) -> Regressors:
        # A pooled column's features hold the row's own outcome.
        positions = np.array(problem.positions(node for node in columns if not problem.columns[node].pooled), np.intp)
        sample = problem.features[np.ix_(subsample_rows(np.arange(problem.n_rows)), positions)]
        low, high = np.quantile(sample, [0.01, 0.99], axis=0) if len(positions) else np.empty((2, 0))
        # A rare level's 0/1 feature has no width between these quantiles, and stays as it is.
        margin = np.where(high > low, 3 * (high - low), np.inf)
        bounds = np.array([low - margin, high + margin])
        sample = sample.clip(*bounds)
        spread = sample.std(axis=0)
        return cls(
            problem, positions, bounds, sample.mean(axis=0), 1 / np.where(np.ptp(sample, axis=0), spread, np.inf)
        )

    @property
    def width(self) -> int:
        return len(self.positions)

    def get_rows(self, rows: Array | slice) -> Array:
        features = self.problem.features
        selected = (
            features[rows][:, self.positions] if isinstance(rows, slice) else features[np.ix_(rows, self.positions)]
        )
        return (selected.clip(*self.bounds) - self.means) * self.scales
