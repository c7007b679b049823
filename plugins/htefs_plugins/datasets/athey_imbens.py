"""The three simulated experiments of Athey and Imbens."""

from typing import ClassVar

import networkx as nx
import numpy as np
import pandas as pd
from attrs import field, frozen, validators

from htefs_core import Sample, hookimpl
from htefs_plugins.shared.parameters import require_integer

# For each design: the columns, how many of them modify the effect, and how many more only shift the outcome.
DESIGNS = {1: (2, 1, 1), 2: (10, 2, 4), 3: (20, 4, 4)}
NOISE_DEVIATION = 0.1


@frozen
class AtheyImbens:
    """A randomized experiment with independent Gaussian columns, a few of which modify the effect.

    Args:
        design: 1 has 2 columns and an effect of x1 / 2. 2 has 10 columns and 3 has 20, and their effect is the sum of
            the positive parts of the first 2 or 4.
        power: 2 squares those positive parts. The article prints 1, but the authors' example script has 2, and only
            that gives their table.
        rows: The rows to draw.
        test_rows: Further rows, on which a study measures the methods. With none, it holds out a share of `rows`.
    """

    design: int = field(default=1, validator=validators.in_(tuple(DESIGNS)))
    power: int = field(default=1, validator=validators.in_((1, 2)))
    rows: int = field(default=1000, validator=require_integer(1))
    test_rows: int = field(default=0, validator=require_integer(0))

    citation: ClassVar = "Athey and Imbens (2016). Recursive partitioning for heterogeneous causal effects. PNAS 113."

    def draw(self, seed: int) -> Sample:
        rng = np.random.default_rng(seed)
        n_rows, (n_columns, n_modifiers, n_shifters) = self.rows + self.test_rows, DESIGNS[self.design]
        features = rng.normal(size=(n_rows, n_columns))
        modifiers, shifters = features[:, :n_modifiers], features[:, n_modifiers : n_modifiers + n_shifters]
        effects = (modifiers / 2 if self.design == 1 else np.maximum(modifiers, 0) ** self.power).sum(axis=1)
        baseline = modifiers.sum(axis=1) / 2 + shifters.sum(axis=1)
        treatment = rng.integers(2, size=n_rows)
        outcome = baseline + (treatment - 0.5) * effects + rng.normal(scale=NOISE_DEVIATION, size=n_rows)

        labels = [f"x{number}" for number in range(1, n_columns + 1)]
        graph = nx.DiGraph((cause, "outcome") for cause in ["treatment", *labels[: n_modifiers + n_shifters]])
        graph.add_nodes_from(labels)
        return Sample(
            pd.DataFrame(features, columns=labels),
            pd.Series(treatment, name="treatment"),
            pd.Series(outcome, name="outcome"),
            effects=effects,
            post=frozenset(),
            graph=graph,
            test_rows=self.test_rows or None,
        )


@hookimpl
def htefs_dataset() -> type[AtheyImbens]:
    return AtheyImbens
