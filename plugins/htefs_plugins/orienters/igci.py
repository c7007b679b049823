from typing import ClassVar

import numpy as np
from attrs import field, frozen, validators

from htefs_core import Array, hookimpl
from htefs_plugins.shared.graphs.pairwise import PairwiseOrienter


@frozen
class IGCI(PairwiseOrienter):
    """The cause is the variable with more entropy once both are scaled. It suits curved links with little noise.

    Args:
        reference: "gaussian" standardises the two, and "uniform" scales them to [0, 1].
    """

    citation: ClassVar = "Daniušis et al. (2010). Inferring deterministic causal relations. UAI."

    reference: str = field(default="gaussian", validator=validators.in_(("gaussian", "uniform")))

    def score(self, a: Array, b: Array) -> float:
        return self._estimate_entropy(a) - self._estimate_entropy(b)

    def _estimate_entropy(self, values: Array) -> float:
        """The estimate from gaps between neighbours, less a term that depends only on the number of rows."""
        scale = values.std() if self.reference == "gaussian" else np.ptp(values)
        return float(np.log(np.diff(np.unique(values)) / scale).sum() / (len(values) - 1))


@hookimpl
def htefs_orienter() -> type[IGCI]:
    return IGCI
