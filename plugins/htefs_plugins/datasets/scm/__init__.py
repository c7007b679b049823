from collections.abc import Callable
from typing import Any, ClassVar

import networkx as nx
import numpy as np
import pandas as pd
from attrs import Attribute, field, frozen

from htefs_core import Array, InputError, Sample, hookimpl
from htefs_plugins.shared.parameters import require_integer

from .random_models import Structure, draw_structure, simulate_nodes

GRID: dict[str, tuple[Any, ...]] = {
    "variables": (10, 20, 30),
    "edge_probability": (0.1, 0.3, 0.5),
    "noise": (0.2, 0.4, 0.6),
    "noise_magnitude": (0.1, 0.5, 0.9),
    "confounded": (True, False),
    "mediators": (0, 1, 2),
    "modifiers": (0, 1, 2),
    "mediator_modifiers": (True, False),
}
GRAPHS_PER_SETTING = 100
MAX_SETTING_ATTEMPTS = 30
MAX_CELLS = 200_000_000
EMBEDDING_NOISE = 0.5


def _require_range(low: float, high: float) -> Callable[[Any, Attribute[Any], Any], None]:
    def validate_range(_: Any, parameter: Attribute[Any], value: Any) -> None:
        if value is None and parameter.default is None:
            return
        if type(value) not in (float, int) or not low <= value <= high:
            raise ValueError(f"{parameter.name} must be a number from {low:,} to {high:,}, but it is {value!r}.")

    return validate_range


def _validate_optional_bool(_: Any, parameter: Attribute[Any], value: Any) -> None:
    if not isinstance(value, bool | None):
        raise ValueError(f"{parameter.name} must be true or false, but it is {value!r}.")


@frozen
class Scm:
    """Random linear causal models with interactions, whose graph and effects are known.

    Each of the first eight parameters that is not given is drawn from the published grid, anew for every table.

    Args:
        variables: The number of nodes, with the treatment and the outcome (d; 10, 20 or 30).
        edge_probability: The probability of an edge between two nodes (p_e; 0.1, 0.3 or 0.5).
        noise: The standard deviation of a node without parents (σ; 0.2, 0.4 or 0.6).
        noise_magnitude: Any other node is a signal of variance 1 plus noise of this times `noise` (ρ; 0.1, 0.5 or 0.9).
        confounded: Whether an open back-door path joins the treatment and the outcome (γ).
        mediators: The nodes on the shortest path from the treatment to the outcome (m; 0, 1 or 2).
        modifiers: The pre-treatment parents of the outcome that multiply its parent on that path (p_h; 0, 1 or 2).
        mediator_modifiers: Whether each mediator on that path has as many such parents too (m_p).
        rows: The number of rows.
        embedding: If above 0, the pre-treatment nodes are hidden, and the table has this many noisy mixtures of them
            instead: correlated columns, as a text embedding has. The sample then has no graph.
    """

    citation: ClassVar = "Tran and Zheleva, KDD 2022"

    variables: int | None = field(default=None, validator=require_integer(3, 2000))
    edge_probability: float | None = field(default=None, validator=_require_range(0.0001, 1))
    noise: float | None = field(default=None, validator=_require_range(0.0001, 1000))
    noise_magnitude: float | None = field(default=None, validator=_require_range(0, 1000))
    confounded: bool | None = field(default=None, validator=_validate_optional_bool)
    mediators: int | None = field(default=None, validator=require_integer(0, 100))
    modifiers: int | None = field(default=None, validator=require_integer(0, 100))
    mediator_modifiers: bool | None = field(default=None, validator=_validate_optional_bool)
    rows: int = field(default=10_000, validator=require_integer(10, 10_000_000))
    embedding: int = field(default=0, validator=require_integer(0, 10_000))

    def __attrs_post_init__(self) -> None:
        variables = self.variables or max(GRID["variables"])
        if (cells := self.rows * (variables + self.embedding)) > MAX_CELLS:
            raise ValueError(f"rows times columns must be at most {MAX_CELLS:,}, but it is {cells:,}.")
        needed = 2 + (self.mediators or 0) + max(self.modifiers or 0, bool(self.confounded))
        if variables < needed:
            raise ValueError(f"variables must be at least {needed} to hold the other settings, but it is {variables}.")

    def draw(self, seed: int) -> Sample:
        rng = np.random.default_rng(seed)
        settings, structure = self._draw_structure(rng)
        noise = settings["noise"]
        values, effects = simulate_nodes(rng, structure, self.rows, noise, noise * settings["noise_magnitude"])

        # The columns are shuffled, so that neither name nor position tells which come after the treatment.
        reserved_names = {structure.treatment: "treatment", structure.outcome: "outcome"}
        column_nodes = [node for node in rng.permutation(len(values)).tolist() if node not in reserved_names]
        names = reserved_names | {node: f"x{position:02d}" for position, node in enumerate(column_nodes, 1)}
        post = [node for node in column_nodes if structure.post[node]]
        if self.embedding:
            features = _draw_embedding(rng, values[: structure.treatment], self.embedding)
            features[[names[node] for node in post]] = values[post].T
            graph = None
        else:
            features = pd.DataFrame(values[column_nodes].T, columns=[names[node] for node in column_nodes], copy=False)
            graph = nx.DiGraph()
            graph.add_nodes_from(names.values())
            graph.add_edges_from((names[a], names[b]) for a, b in np.argwhere(structure.edges).tolist())
        return Sample(
            features,
            pd.Series(values[structure.treatment].astype(int), name="treatment"),
            pd.Series(values[structure.outcome], name="outcome"),
            effects=effects,
            post=frozenset(names[node] for node in post),
            graph=graph,
            settings=settings,
        )

    def _draw_structure(self, rng: np.random.Generator) -> tuple[dict[str, Any], Structure]:
        """A setting whose graphs have no fitting treatment and outcome is given up, and the free parameters redrawn."""
        given = {name: getattr(self, name) for name in GRID if getattr(self, name) is not None}
        for _ in range(MAX_SETTING_ATTEMPTS):
            settings = {name: values[rng.integers(len(values))] for name, values in GRID.items()} | given
            shape = {name: value for name, value in settings.items() if not name.startswith("noise")}
            for _ in range(GRAPHS_PER_SETTING):
                if structure := draw_structure(rng, **shape):
                    return settings, structure
        raise InputError(
            f"None of {MAX_SETTING_ATTEMPTS * GRAPHS_PER_SETTING:,} random graphs had a treatment and an outcome "
            f"that fit {given}. Try more variables, fewer mediators or another edge_probability."
        )


def _draw_embedding(rng: np.random.Generator, hidden: Array, width: int) -> pd.DataFrame:
    loadings = rng.standard_normal((width, len(hidden))) / np.sqrt(max(len(hidden), 1))
    standard = hidden / hidden.std(axis=1, keepdims=True)
    mixed = loadings @ standard + EMBEDDING_NOISE * rng.standard_normal((width, hidden.shape[1]))
    return pd.DataFrame(mixed.T, columns=[f"e{position:03d}" for position in range(1, width + 1)], copy=False)


@hookimpl
def htefs_dataset() -> type[Scm]:
    return Scm
