"""A study so easy that every sound method gets it right."""

from collections.abc import Hashable, Iterable

import numpy as np
import pandas as pd
from attrs import evolve, frozen

from ..data.graph import Graph
from ..data.problem import Array, Problem

ARROWS = (
    ("confounder", "treatment"),
    ("instrument", "treatment"),
    ("treatment", "mediator"),
    ("treatment", "outcome"),
    ("confounder", "outcome"),
    ("modifier", "outcome"),
    ("mediator", "outcome"),
    ("root", "curve"),
)
BEFORE_TREATMENT = ("confounder", "instrument", "modifier", "noise")


@frozen(eq=False)
class Case:
    """A problem whose columns are labelled by their roles, and the truth about it.

    The columns are confounder, instrument, modifier, noise and mediator; and, unrelated to those, root and its cube,
    curve. The effect is 3 + 2 × modifier.

    Attributes:
        problem: What a plugin is given.
        effects: Each row's true effect.
        propensity: Each row's true chance of treatment.
    """

    problem: Problem
    effects: Array
    propensity: Array

    def node(self, label: Hashable) -> int:
        """The node of a column, or of "treatment" or "outcome"."""
        return next(node for node in self.problem.nodes if self.problem.label(node) == label)

    def nodes(self, labels: Iterable[Hashable]) -> list[int]:
        """The nodes of several labels, in rising order."""
        return sorted(map(self.node, labels))

    def labels(self, nodes: Iterable[int]) -> list[str]:
        """The labels of several nodes, in alphabetical order."""
        return sorted(str(self.problem.label(node)) for node in nodes)

    def before_treatment(self) -> Case:
        """The case with only the confounder, the instrument, the modifier and the noise."""
        return evolve(self, problem=self.problem.restrict(self.nodes(BEFORE_TREATMENT)))

    @property
    def graph(self) -> Graph:
        """The true graph."""
        return Graph(self.problem.nodes, [(self.node(a), self.node(b)) for a, b in ARROWS])

    @property
    def table(self) -> pd.DataFrame:
        """Every column, the treatment and the outcome."""
        return pd.DataFrame({self.problem.label(node): self.problem.values(node) for node in self.problem.nodes})


def easy_case(rows: int = 1500, seed: int = 0, reverse: bool = False) -> Case:
    """Draw the case that the checks use.

    Args:
        rows: The number of rows.
        seed: Seeds the draw, and becomes the problem's seed.
        reverse: Put the columns in the opposite order.
    """
    rng = np.random.default_rng(seed)
    confounder, instrument, modifier, noise = rng.uniform(-1.7, 1.7, (4, rows))
    propensity = 0.5 + 0.15 * confounder + 0.1 * instrument
    treatment = rng.random(rows) < propensity
    mediator = treatment + 0.6 * rng.normal(size=rows)
    # With the other sign, conditioning on the outcome would cancel the confounder's link to the treatment.
    outcome = mediator - 2 * confounder + treatment * (2 + 2 * modifier) + 0.5 * rng.normal(size=rows)
    root = rng.random(rows)
    curve = root**3 + rng.uniform(-0.1, 0.1, rows)
    columns = dict(zip(BEFORE_TREATMENT, (confounder, instrument, modifier, noise), strict=True))
    table = pd.DataFrame({**columns, "mediator": mediator, "root": root, "curve": curve})
    if reverse:
        table = table.iloc[:, ::-1]
    problem = Problem.from_arrays(table.to_numpy(copy=True), treatment, outcome, table.columns, seed=seed)
    return Case(problem, 3 + 2 * modifier, propensity)
