"""A table as numbers that methods can use: no text, no missing values, no labels to parse."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import Any, Literal, Protocol, Self, cast, runtime_checkable

import numpy as np
from attrs import evolve, field, frozen
from numpy.typing import ArrayLike, NDArray

type Array = NDArray[Any]
type Kind = Literal["continuous", "binary", "categorical"]
type Population = Literal["all", "treated", "control", "overlap"]

TREATMENT = 0
OUTCOME = 1
FIRST_COLUMN = 2
CHUNK_ROWS = 50_000


@frozen(eq=False)
class Column:
    """One of the user's columns. It is one node of the graph, however many features encode it.

    A continuous column is one feature in the user's units, and a binary one is 0/1. Missing values are imputed, and
    marked by a further 0/1 feature. A categorical column has a 0/1 feature for each level but the commonest, missing
    being a level; with too many levels for that it is `pooled`, and its features are its level's share of treated rows,
    mean untreated outcome and number (from 1; 0 for the levels too small to be named).
    """

    label: Hashable
    kind: Kind
    positions: tuple[int, ...]
    """Where its features lie in `Problem.features`."""
    feature_names: tuple[str, ...]
    codes: Array | None = None
    """The level of each row of a categorical column, from 0."""
    gaps: Array | None = None
    """True in the rows that had no value; None if there is no such row."""
    pooled: bool = False
    description: str = ""
    """What the codebook or the file says of it."""
    place: int = 0
    """Its index among the user's columns, from 0."""
    fine_codes: Array | None = None
    """For a pooled column: `codes` with the levels that are too small to be named kept apart, for fixed effects."""

    def take(self, rows: Array) -> Column:
        codes, missing_mask, fine = (
            None if ids is None else ids[rows] for ids in (self.codes, self.gaps, self.fine_codes)
        )
        return evolve(self, codes=codes, gaps=missing_mask, fine_codes=fine)


class RowState(Protocol):
    """Data that a plugin attaches to a problem with `with_state`, and that stays aligned with its rows."""

    def take(self, rows: Array) -> Self:
        """The state of the given rows: indices, which may repeat, or a mask."""


@runtime_checkable
class ColumnState(RowState, Protocol):
    """A `RowState` that also holds data by column."""

    def restrict(self, columns: Iterable[int]) -> Self:
        """The state of the given nodes."""


@frozen(eq=False)
class Vector:
    """A per-row argument of `fit`, such as `event`, as validated numbers."""

    label: Hashable
    values: Array

    def take(self, rows: Array) -> Vector:
        return Vector(self.label, self.values[rows])


class Memo(dict[Hashable, Any]):
    """Results that can be computed again, so a pickle or a copy starts empty."""

    def __reduce__(self) -> tuple[type[Memo], tuple[()]]:
        return Memo, ()


@frozen(eq=False)
class Problem:
    """What every plugin works on. Nodes are integers: `TREATMENT`, `OUTCOME` and the keys of `columns`."""

    features: Array
    """Rows by encoded features, float64. Read it through `matrix`, and never write to it."""
    columns: Mapping[int, Column]
    treatment: Array
    """0.0 for the control arm and 1.0 for the treated."""
    outcome: Array
    weights: Array | None = None
    """Positive sampling weights with mean 1."""
    groups: Array | None = None
    """Integer codes from 0. Rows with the same code are not independent."""
    pre: frozenset[int] = frozenset()
    post: frozenset[int] = frozenset()
    randomized: bool = False
    seed: int = 0
    treatment_label: Hashable = "treatment"
    outcome_label: Hashable = "outcome"
    treatment_description: str = ""
    outcome_description: str = ""
    adjust: frozenset[int] = frozenset()
    """Columns that must be adjusted for. They are in `pre` too."""
    arms: Array | None = None
    """With three or more arms, each row's, from 0 for the control. Stages and estimators get one `comparison`."""
    population: Population = "all"
    """Whose average effect is wanted. An estimator that honours it offers "population"."""
    groups_label: Hashable = "group"
    recorded_kind: Kind | None = None
    """The kind of the outcome as it was recorded, where a design has put a pseudo-outcome in its place."""
    offset: Array | None = None
    """What a design took out of each row's outcome, if it is the same under every arm. It restores the arms' means."""
    artefacts: Mapping[int, Array] = field(factory=dict)
    """What the design adds to the outcome and to continuous columns, such as the effects of groups or of dropout."""
    options: Mapping[str, Any] = field(factory=dict)
    """The parameters of `HTEFS` that are not plugins, by name, such as "horizon"."""
    states: Mapping[str | type, RowState] = field(factory=dict)
    """Each `Vector` by its name, and each plugin's state by its class. `take` and `restrict` apply to all of them."""
    _memo: Memo = field(factory=Memo, init=False, repr=False)

    @classmethod
    def from_arrays(
        cls,
        features: ArrayLike,
        treatment: ArrayLike,
        outcome: ArrayLike,
        labels: Iterable[Hashable] | None = None,
        **rest: Any,
    ) -> Problem:
        """A problem from clean numbers, unchecked. Column j of `features` becomes node j + 2."""
        matrix = np.asfortranarray(features, dtype=float)
        columns = {
            FIRST_COLUMN + j: Column(label, _infer_numeric_kind(matrix[:, j]), (j,), (str(label),), place=j)
            for j, label in enumerate(range(matrix.shape[1]) if labels is None else labels)
        }
        return cls(matrix, columns, np.asarray(treatment, dtype=float), np.asarray(outcome, dtype=float), **rest)

    @property
    def n_rows(self) -> int:
        return len(self.outcome)

    @property
    def is_probability(self) -> bool:
        """Whether effects are differences in probability. A pseudo-outcome's values need not be 0 and 1 for that."""
        return (self.recorded_kind or self.kind(OUTCOME)) == "binary"

    @property
    def nodes(self) -> tuple[int, ...]:
        return (TREATMENT, OUTCOME, *self.columns)

    def label(self, node: int) -> Hashable:
        """The user's name for a node."""
        return self.columns[node].label if node in self.columns else (self.treatment_label, self.outcome_label)[node]

    def description(self, node: int) -> str:
        """What was written about a node; empty if nothing was."""
        if node in self.columns:
            return self.columns[node].description
        return (self.treatment_description, self.outcome_description)[node]

    def kind(self, node: int) -> Kind:
        if node in self.columns:
            return self.columns[node].kind
        return self.memo(("kind", node), lambda: _infer_numeric_kind(self.values(node)))

    def values(self, node: int) -> Array:
        """One number per row for any node: its value with missing values imputed, or its category code."""
        if node not in self.columns:
            return (self.treatment, self.outcome)[node]
        column = self.columns[node]
        return self.features[:, column.positions[0]] if column.codes is None else column.codes

    def gaps(self, node: int) -> Array:
        """True in the rows where any node had no value."""
        column = self.columns.get(node)
        return np.zeros(self.n_rows, bool) if column is None or column.gaps is None else column.gaps

    def positions(self, columns: Iterable[int]) -> list[int]:
        return [position for node in columns for position in self.columns[node].positions]

    def positions_within(self, columns: Iterable[int], among: Iterable[int]) -> list[int]:
        """Where the features of `columns` lie in `matrix(among)`."""
        index_by_position = {position: i for i, position in enumerate(self.positions(among))}
        return [index_by_position[position] for position in self.positions(columns)]

    def matrix(self, columns: Iterable[int], rows: slice = slice(None)) -> Array:
        """A copy of the features of `columns`, in their order."""
        return self.features[rows][:, self.positions(columns)]

    def map_rows(self, function: Callable[[Array], Array], columns: Sequence[int]) -> Array:
        """`function(matrix(columns))`, such as a model's `predict`, with no copy of all the rows at once."""
        return np.concatenate([function(self.matrix(columns, rows)) for rows in iterate_row_chunks(self.n_rows)])

    def get_vector(self, name: str) -> Vector | None:
        """The per-row argument `name` of `fit`, or None if it was not given.

        With "assigned", `treatment` is the offer, and the vector "received" is the treatment that each row took.
        """
        return cast("Vector | None", self.states.get(name))

    def get_state[T: RowState](self, state_type: type[T]) -> T | None:
        """The attached instance of `state_type`, or None."""
        return cast("T | None", self.states.get(state_type))

    def with_state(self, state: RowState, name: str | None = None) -> Problem:
        """The same problem with `state` attached under its class or, for a `Vector`, under `name`."""
        return evolve(self, states={**self.states, name or type(state): state})

    def restrict(self, columns: Iterable[int]) -> Problem:
        """The same rows with fewer columns. Nodes keep their numbers, and no data is copied."""
        kept = frozenset(columns)
        if kept == self.columns.keys():
            return self
        return self.memo(("restrict", kept), lambda: self._restrict_columns(kept))

    def _restrict_columns(self, kept: frozenset[int]) -> Problem:
        states = self.states.items()
        return evolve(
            self,
            columns={node: self.columns[node] for node in sorted(kept)},
            pre=self.pre & kept,
            post=self.post & kept,
            adjust=self.adjust & kept,
            states={key: state.restrict(kept) if isinstance(state, ColumnState) else state for key, state in states},
        )

    def take(self, rows: Array) -> Problem:
        """The same columns on the given rows: indexes, which may repeat, or a mask."""
        return evolve(
            self,
            features=np.asfortranarray(self.features[rows]),
            columns={node: column.take(rows) for node, column in self.columns.items()},
            treatment=self.treatment[rows],
            outcome=self.outcome[rows],
            weights=None if self.weights is None else self.weights[rows] / self.weights[rows].mean(),
            groups=None if self.groups is None else np.unique(self.groups[rows], return_inverse=True)[1],
            arms=None if self.arms is None else self.arms[rows],
            states={key: state.take(rows) for key, state in self.states.items()},
            offset=None if self.offset is None else self.offset[rows],
            artefacts={node: values[rows] for node, values in self.artefacts.items()},
        )

    def without_artefacts(self) -> Problem:
        """The problem to learn timing from: there, they would pass for causal links. Exact relations may be lost."""
        if not self.artefacts:
            return self
        features, nodes = self.features, self.artefacts.keys() & self.columns.keys()
        features = features.copy(order="F") if nodes else features
        for node in nodes:
            features[:, self.columns[node].positions[0]] -= np.where(self.gaps(node), 0, self.artefacts[node])
        return evolve(self, features=features, outcome=self.outcome - self.artefacts.get(OUTCOME, 0), artefacts={})

    def with_outcome(self, outcome: Array) -> Problem:
        """The same problem with a pseudo-outcome, whose differences between the arms are the effects."""
        return evolve(self, outcome=outcome, recorded_kind=self.recorded_kind or self.kind(OUTCOME))

    def rows_of(self, arm: int) -> Array:
        """The rows that compare one of the `arms` with the control."""
        return np.arange(self.n_rows) if self.arms is None else np.flatnonzero((self.arms == 0) | (self.arms == arm))

    def comparison(self, arm: int) -> Problem:
        """The problem of one of the `arms` and the control."""
        if self.arms is None:
            return self
        comparison = self.memo(("comparison", arm), lambda: evolve(self.take(self.rows_of(arm)), arms=None))
        comparison._memo["parent"] = self, arm
        return comparison

    @property
    def parent(self) -> tuple[Problem, int] | None:
        """For a `comparison`, the problem of all arms and the arm. A problem that is derived from it has none."""
        return self._memo.get("parent")

    def folds(self, count: int) -> Array:
        """A fold number for each row. Folds are stratified by arm, keep groups whole and follow the seed."""
        units = np.arange(self.n_rows) if self.groups is None else self.groups
        treated = np.bincount(units, self.treatment) / np.maximum(np.bincount(units), 1)
        shuffled = np.random.default_rng(self.seed).permutation(len(treated))
        fold = np.empty(len(treated), dtype=np.intp)
        fold[shuffled[np.argsort(treated[shuffled], kind="stable")]] = np.arange(len(treated)) % count
        return fold[units]

    def memo[T](self, key: Hashable, compute: Callable[[], T]) -> T:
        """Compute something once for this problem, however many plugins or methods ask for it."""
        if key not in self._memo:
            self._memo[key] = compute()
        return self._memo[key]


def iterate_row_chunks(n_rows: int) -> Iterator[slice]:
    """Slices that cover the rows, each small enough to copy."""
    return (slice(start, start + CHUNK_ROWS) for start in range(0, n_rows, CHUNK_ROWS))


def _infer_numeric_kind(values: Array) -> Kind:
    return "binary" if ((values == 0) | (values == 1)).all() else "continuous"
