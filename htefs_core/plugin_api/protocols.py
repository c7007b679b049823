"""The protocols of the plugin kinds, and the values that plugins pass to one another."""

from collections.abc import Hashable, Iterable, Mapping, Sequence
from enum import Enum
from typing import TYPE_CHECKING, Any, Literal, Protocol

import numpy as np
from attrs import field, frozen

from ..data.graph import Graph, to_node_set
from ..data.problem import Array, Problem
from ..data.selection import Selection

if TYPE_CHECKING:
    import networkx as nx
    import pandas as pd


class Loss(Protocol):
    def __call__(self, effects: Array, rows: Array | None = None) -> float:
        """How bad `effects` are as predictions for `rows` (all rows by default). Lower is better."""


@frozen(eq=False)
class WeightedTarget:
    """The loss mean(weights * (target - effects)²). A scorer that returns one gets the fast search."""

    target: Array
    weights: Array = field()

    @weights.default
    def _equal_weights(self) -> Array:
        return np.ones(len(self.target))

    def __call__(self, effects: Array, rows: Array | None = None) -> float:
        chosen = slice(None) if rows is None else rows
        return float(np.mean(self.weights[chosen] * (self.target[chosen] - effects) ** 2))


class Scorer(Protocol):
    def prepare(self, problem: Problem, adjusters: Sequence[int]) -> Loss:
        """Fit the nuisance models on `adjusters`, out of fold, and return a loss for predicted effects."""


class SubsetScorer(Protocol):
    """Scores sets of columns by the held-out loss of an effect model that is fitted on each."""

    @property
    def problem(self) -> Problem: ...

    @property
    def loss(self) -> Loss: ...

    def __call__(self, subsets: Sequence[Sequence[int]]) -> Array: ...


class Search(Protocol):
    def select(self, candidates: Sequence[int], score_subsets: SubsetScorer) -> Iterable[int]:
        """Pick some of the candidates. Scoring a whole step's subsets in one call is much the fastest."""


class Test(Protocol):
    """It may implement `HasNotes`."""

    def __call__(self, a: int, b: int, given: Sequence[int] = ()) -> float:
        """The p-value for: nodes `a` and `b` are independent, given the others."""


class Independence(Protocol):
    def prepare(self, problem: Problem) -> Test:
        """Return a conditional independence test on the problem's nodes."""


@frozen
class Neighbourhood:
    """The nodes next to one node, and the other parents of its children."""

    parents: frozenset[int] = field(default=frozenset(), converter=to_node_set)
    children: frozenset[int] = field(default=frozenset(), converter=to_node_set)
    undirected: frozenset[int] = field(default=frozenset(), converter=to_node_set)
    spouses: frozenset[int] = field(default=frozenset(), converter=to_node_set)

    @property
    def neighbours(self) -> frozenset[int]:
        return self.parents | self.children | self.undirected

    @property
    def blanket(self) -> frozenset[int]:
        return self.neighbours | self.spouses


class Finder(Protocol):
    """Gives each node's neighbourhood.

    It may implement `HasGraph`, `HasAlternatives`, `HasReasons`, `HasBundledColumns`, `HasAmbiguousTriples` and
    `HasNotes`.
    """

    def __call__(self, node: int) -> Neighbourhood: ...


class Discoverer(Protocol):
    def prepare(self, problem: Problem, test: Test) -> Finder:
        """Return a function from a node to its neighbourhood."""


class Direction(Enum):
    FORWARD = "a causes b"
    BACKWARD = "b causes a"


class Orienter(Protocol):
    def orient(self, problem: Problem, a: int, b: int) -> Direction | None:
        """The direction of the edge between two nodes, or None if it cannot tell."""


@frozen
class Adjustment:
    """The columns to adjust for, and those whose timing the graph leaves open."""

    columns: frozenset[int] = field(converter=to_node_set)
    doubtful: frozenset[int] = field(default=frozenset(), converter=to_node_set)
    identified: bool = True
    """False if no one set is valid for every DAG that the graph allows."""


class AdjustmentRule(Protocol):
    def select(self, graph: Graph, treatment: int, outcome: int) -> Adjustment:
        """Choose among the graph's nodes."""


@frozen
class Evidence:
    """What one source makes of a column's timing."""

    log_odds: float
    """Positive if the column follows the treatment, negative if it came before, and 0 if the source cannot tell."""
    reason: str = ""
    """In words that an analyst can check, as in "its name has `baseline`"."""
    of_outcome: Literal["earlier", "later"] | None = None
    """Set where the column reads as the outcome, measured at another time: which side of the treatment that seems."""


class Timing(Protocol):
    def weigh(self, problem: Problem, columns: Sequence[int]) -> Mapping[int, Evidence]:
        """The evidence on those of `columns` that this source has any on."""


class Effects(Protocol):
    """A fitted effect model. It must pickle, and should hold no rows.

    It may implement `HasRowIntervals`, `HasAverage`, `HasAverageInterval`, `HasPopulation`, `HasModifiers`, `HasNotes`,
    `HasContributions`, `HasVariation` and `Serializable`.
    """

    def predict(self, features: Array) -> Array:
        """One effect per row of `features`, which is laid out as `problem.matrix(selection.kept)`."""


class Estimator(Protocol):
    """It may implement `HasBootstrapDraws`."""

    def fit(self, problem: Problem, selection: Selection) -> Effects:
        """Fit the effect on the selected columns, of which there may be none."""


@frozen(eq=False)
class Sample:
    """One table drawn from a dataset, with whatever is known to be true of it."""

    features: pd.DataFrame
    treatment: pd.Series
    outcome: pd.Series
    effects: Array | None = None
    """Each row's true effect."""
    post: frozenset[Hashable] | None = None
    """The labels of the post-treatment columns."""
    graph: nx.DiGraph | None = None
    """The true graph, over the column labels and the names of the two series."""
    test_rows: int | None = None
    """How many of the last rows are the test rows. If None, a study holds out a random share."""
    settings: Mapping[str, Any] = field(factory=dict)
    """The parameter values that were drawn for this sample. A study's report ranks the methods by each."""
    is_post_complete: bool = True
    """False if further columns may be post-treatment. A study then infers them for its scorers."""
    source_rows: Array | None = None
    """After a bootstrap, the original index of each row. A study keeps the copies of a row in one split."""


class Dataset(Protocol):
    """It may implement `HasInstanceCount`."""

    def draw(self, seed: int) -> Sample:
        """The same seed gives the same sample."""
