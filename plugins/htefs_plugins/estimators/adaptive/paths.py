"""The effect followed along its paths: fit each mediator and the outcome on its parents, and simulate both arms."""

from collections.abc import Mapping, Sequence

import numpy as np
from attrs import frozen

from htefs_core import OUTCOME, TREATMENT, Array, Problem, Selection
from htefs_plugins.shared.nuisance.design_matrix import NuisanceDesignMatrix

from .equations import Equation

DRAWS = 26
MAX_MEDIATORS = 24
MIN_MODIFYING_PROBABILITY = 0.95


@frozen(eq=False)
class Paths:
    equations: Sequence[Equation]
    ranks: Mapping[int, Array]
    """The ranks of the draws of each mediator whose noise matters. Both arms and all rows share them."""

    @classmethod
    def fit(cls, table: NuisanceDesignMatrix, selection: Selection) -> Paths | None:
        """None unless the graph gives an order and usable parents for every mediator, and its noise can be drawn."""
        order, graph = _sort_path_nodes(table.problem, selection), selection.graph
        if graph is None or order is None:
            return None
        carriers = {TREATMENT, *selection.mediators}
        equations = [
            Equation.fit(table, node, sorted(parents & carriers), sorted(parents & {*selection.kept}))
            for node, parents in zip(order, map(graph.parents, order), strict=True)
        ]
        noisy: set[int] = set()
        for equation in reversed(equations):
            noisy |= (
                {*equation.carriers} - {TREATMENT} if equation.node in noisy else equation.find_nonlinear_mediators()
            )
        # Shared draws would miss a noise whose size depends on the parents.
        if any(equation.heteroscedastic and equation.node in noisy for equation in equations):
            return None
        return cls(
            equations, dict(zip(sorted(noisy), _draw_latin_hypercube(len(noisy), table.problem.seed), strict=True))
        )

    @property
    def modifies(self) -> bool:
        """Whether they surely do more than pass on a fixed multiple of the effect."""
        return any(equation.logistic or equation.modifying > MIN_MODIFYING_PROBABILITY for equation in self.equations)

    def __call__(self, features: Array) -> Array:
        """The effects, from a row of values for each feature."""
        values = {TREATMENT: np.array([0.0, 1.0]).reshape(2, 1, 1) + np.zeros((features.shape[1], 1))}
        for equation in self.equations:
            values[equation.node] = equation.simulate(values, features, self.ranks.get(equation.node))
        control, treated = values[OUTCOME].mean(axis=2)
        return treated - control


def _sort_path_nodes(problem: Problem, selection: Selection) -> list[int] | None:
    graph, mediators = selection.graph, set(selection.mediators)
    if graph is None or not 0 < len(mediators) <= MAX_MEDIATORS or not mediators <= graph.nodes:
        return None
    if any(len(problem.columns[node].positions) > 1 for node in mediators):
        return None
    known = {TREATMENT, *mediators, *(node for node in selection.kept if not problem.columns[node].pooled)}
    nodes = [*sorted(mediators, key=lambda node: (len(graph.ancestors(node)), node)), OUTCOME]
    is_clear = all(not graph.undecided(node) and set() < graph.parents(node) <= known for node in nodes)
    return nodes if is_clear else None


def _draw_latin_hypercube(count: int, seed: int) -> Array:
    """Rows of ranks that are all but uncorrelated, as the mediators' noises are."""
    normals = np.random.default_rng(seed).normal(size=(DRAWS, count))
    return np.linalg.qr(normals - normals.mean(axis=0))[0].argsort(axis=0).argsort(axis=0).T
