"""Many columns that are noisy mixtures of a few hidden factors, as those of an embedding are.

No few of them stand for the rest, so a method that picks columns leaves confounding behind. Their principal components
do, and take their place as one column with several features.
"""

from collections.abc import Collection, Sequence

import numpy as np
from attrs import evolve, frozen
from scipy.linalg import eigh
from scipy.sparse.csgraph import connected_components

from htefs_core import OUTCOME, TREATMENT, Array, Column, Graph, Problem

from .balance import compute_problem_correlations, get_stacked_indices
from .moments import Standardiser, split_row_chunks
from .screening import compute_screening_penalty, compute_sparse_deviance, find_nearest_columns

MIN_BLOCK_SIZE = 40
MAX_FACTOR_COUNT = 30
MAX_DIRECT_COLUMN_COUNT = 55
# A factor must be spread over so many columns, and stand so many times above the largest that noise would give.
MIN_FACTOR_WIDTH, MIN_SIGNAL_RATIO = 15, 1.3
# The share of a member's variance that the factors explain, at least.
MIN_COMMUNALITY = 0.15
# A correlation, given the factors.
MIN_RESIDUAL_CORRELATION = 0.25
RIDGE = 1e-3
# With fewer members per row, balancing them all costs so little precision that it needs no evidence.
MAX_MEMBERS_PER_ROW = 0.125


@frozen(eq=False)
class Block:
    """Columns that matter only through their factors, and the `node` that stands for them."""

    node: int
    members: Sequence[int]
    standardize: Standardiser
    weights: Array
    """Members by factors. Each factor has variance 1."""

    @classmethod
    def from_candidates(cls, problem: Problem, candidates: Collection[int]) -> Block | None:
        """None unless the factors say more than single columns can. A column with a part of its own stays out."""
        numeric = [
            node
            for node, column in problem.columns.items()
            if node in candidates and column.kind != "categorical" and column.gaps is None
        ]
        candidate = cls._fit_principal_components(problem, numeric)
        if candidate is None or not candidate._is_needed(problem):
            return None
        return cls.from_members(problem, sorted({*candidate.members} - candidate._find_direct_columns(problem)))

    @classmethod
    def from_members(cls, problem: Problem, columns: Sequence[int]) -> Block | None:
        """The block among these numeric columns, if enough of them share factors."""
        block = cls._fit_principal_components(problem, columns)
        return block and block._add_balancing_score(problem)

    @classmethod
    def _fit_principal_components(cls, problem: Problem, columns: Sequence[int]) -> Block | None:
        if len(columns) < MIN_BLOCK_SIZE:
            return None
        indices = _get_first_indices(problem, columns)
        correlations = compute_problem_correlations(problem, list(problem.columns))[np.ix_(indices, indices)]
        variances, vectors = eigh(correlations, subset_by_index=[len(columns) - MAX_FACTOR_COUNT, len(columns) - 1])
        # Largest first, and with signs that do not depend on the order of the columns.
        variances, vectors = variances[::-1], np.where((vectors**3).sum(axis=0) < 0, -vectors, vectors)[:, ::-1]
        noise = (np.trace(correlations) - np.cumsum(variances)) / (len(columns) - 1 - np.arange(len(variances)))
        edge = np.maximum(noise, 1e-6) * (1 + np.sqrt(len(columns) / problem.n_rows)) ** 2
        is_factor = (variances > MIN_SIGNAL_RATIO * edge) & ((vectors**4).sum(axis=0) < 1 / MIN_FACTOR_WIDTH)
        shared = vectors[:, is_factor] ** 2 @ variances[is_factor] > MIN_COMMUNALITY
        if shared.sum() < MIN_BLOCK_SIZE:
            return None
        members, weights = np.array(columns)[shared].tolist(), vectors[np.ix_(shared, is_factor)]
        weights /= np.sqrt(((correlations[np.ix_(shared, shared)] @ weights) * weights).sum(axis=0))
        return cls(max(problem.nodes) + 1, members, Standardiser.from_features(problem.matrix(members)), weights)

    def _add_balancing_score(self, problem: Problem) -> Block:
        """Add the members' least-squares prediction of the treatment, unless that would only add noise.

        A real embedding has many small components too. Adjusting for this one score balances them all.
        """
        correlations, links, among = self._compute_correlations(problem)
        indices, degrees_of_freedom = _get_first_indices(problem, self.members), len(self.members) - self.size
        if len(indices) > problem.n_rows / 2:
            return self
        by_factors = self.weights @ np.linalg.solve(among, links[TREATMENT])
        within, with_arm = correlations[np.ix_(indices, indices)], correlations[TREATMENT, indices]
        by_members = np.linalg.solve(within + RIDGE * np.eye(len(indices)), with_arm)
        rest = by_members - by_factors
        gain, left = rest @ within @ rest, 1 - by_members @ with_arm
        plain = gain * (problem.n_rows - len(indices)) > left * (
            degrees_of_freedom + 2 * np.sqrt(2 * degrees_of_freedom)
        )
        if gain < 1e-9 or not (plain or len(indices) < MAX_MEMBERS_PER_ROW * problem.n_rows):
            return self
        return evolve(self, weights=np.column_stack([self.weights, rest / np.sqrt(gain)]))

    def _compute_correlations(self, problem: Problem) -> tuple[Array, Array, Array]:
        """The correlations of the study's features, of those with the factors, and of the factors."""
        correlations, indices = (
            compute_problem_correlations(problem, list(problem.columns)),
            _get_first_indices(problem, self.members),
        )
        links = correlations[:, indices] @ self.weights
        return correlations, links, self.weights.T @ links[indices]

    def _find_direct_columns(self, problem: Problem) -> set[int]:
        """The columns whose own part bears on the treatment or the outcome, or is closely tied to one that does."""
        direct, _ = find_nearest_columns(
            problem, MAX_DIRECT_COLUMN_COUNT, self.compute_scores(problem.matrix(self.members)), rings=1
        )
        correlations, links, among = self._compute_correlations(problem)
        left = correlations - links @ np.linalg.solve(among, links.T)
        spreads = np.sqrt(np.maximum(np.diag(left), 1e-9))
        tied = np.abs(left) > max(MIN_RESIDUAL_CORRELATION, 5 / np.sqrt(problem.n_rows)) * np.outer(spreads, spreads)
        families = connected_components(tied)[1]
        result = np.isin(families, families[[TREATMENT, OUTCOME, *_get_first_indices(problem, direct)]])
        return {
            node
            for node, index in zip(self.members, _get_first_indices(problem, self.members), strict=True)
            if result[index]
        }

    def _is_needed(self, problem: Problem) -> bool:
        """Whether the factors clearly beat single columns at predicting the treatment or the outcome."""
        correlations, links, among = self._compute_correlations(problem)
        gram = np.block([[correlations, links], [links.T, among]])
        cost = compute_screening_penalty(problem.n_rows, len(gram))
        return any(
            compute_sparse_deviance(gram, target, problem.n_rows, cost) + cost
            < compute_sparse_deviance(correlations, target, problem.n_rows, cost)
            for target in (OUTCOME, TREATMENT)
        )

    @property
    def size(self) -> int:
        return self.weights.shape[1]

    def compute_scores(self, features: Array) -> Array:
        """The factors of rows laid out as `problem.matrix(members)`."""
        return self.standardize(features) @ self.weights

    def condense_problem(self, problem: Problem, pooled: bool = False) -> Problem:
        """The problem with the block in place of its members, as the last column."""
        others = sorted(problem.columns.keys() - self.members)
        chunks = split_row_chunks(problem.n_rows, len(self.members))
        scores = np.concatenate([self.compute_scores(problem.matrix(self.members, rows)) for rows in chunks])
        columns, width = {}, 0
        for node in others:
            count = len(problem.columns[node].positions)
            columns[node] = evolve(problem.columns[node], positions=tuple(range(width, width + count)))
            width += count
        names = tuple(f"factor {number + 1}" for number in range(self.size))
        label = f"the factors of {problem.label(self.members[0])} and {len(self.members) - 1} other columns"
        columns[self.node] = Column(label, "categorical", tuple(range(width, width + self.size)), names, pooled=pooled)
        features = np.asfortranarray(np.column_stack([problem.matrix(others), scores]))
        return evolve(problem, features=features, columns=columns, pre=problem.pre - {*self.members} | {self.node})

    def expand_graph(self, graph: Graph) -> Graph:
        """A graph of the original problem, in which each member causes what the block does."""
        arrows = {edge for edge in graph.arrows if self.node not in edge}
        arrows |= {(member, child) for member in self.members for child in graph.children(self.node)}
        return Graph(graph.nodes - {self.node} | {*self.members}, arrows)


def _get_first_indices(problem: Problem, columns: Sequence[int]) -> list[int]:
    indices = get_stacked_indices(problem, list(problem.columns))
    return [int(indices[node][0]) for node in columns]
