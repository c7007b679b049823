from typing import Any, ClassVar

import numpy as np
from attrs import field, frozen

from htefs_core import Array, PluginError, hookimpl
from htefs_plugins.shared.graphs.pairwise import PairwiseOrienter


def _build_pairwise_model(model: Any) -> Any:
    if isinstance(model, str):
        from cdt.causality import pairwise

        classes = {name: result for name, result in vars(pairwise).items() if hasattr(result, "predict_proba")}
        matches = [result for name, result in classes.items() if name.casefold() == model.casefold()]
        if not matches:
            raise ValueError(f"model must be one of {', '.join(sorted(classes))}, but it is {model!r}.")
        return matches[0]()
    if isinstance(model, type) or not hasattr(model, "predict_proba"):
        raise ValueError(f"model must be a pairwise model of cdt, or the name of one, but it is {model!r}.")
    return model


@frozen
class CdtModel(PairwiseOrienter):
    """Any pairwise model of the Causal Discovery Toolbox.

    Args:
        model: The model, or the name of its class in `cdt.causality.pairwise`. One that learns must be fitted first.
    """

    citation: ClassVar = "Kalainathan, Goudet and Dutta (2020). Causal Discovery Toolbox. JMLR 21."
    extra: ClassVar = ("cdt", "cdt", "torch")

    model: Any = field(default="RECI", converter=_build_pairwise_model)

    def score(self, a: Array, b: Array) -> float:
        try:
            return float(np.asarray(self.model.predict_proba((a, b))).item())
        except (AttributeError, TypeError, ValueError) as error:
            name = type(self.model).__name__
            raise PluginError(f"cdt's {name} gave no score ({error}). If it learns, pass it fitted.") from error


@hookimpl
def htefs_orienter() -> type[CdtModel]:
    return CdtModel
