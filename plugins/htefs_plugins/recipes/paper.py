from collections.abc import Callable

from htefs_core import Recipe, hookimpl


def build_recipe() -> Recipe:
    """HTE-FS as Tran and Zheleva published it: HTE-Fit on all columns, then Structure-Fit on those left."""
    return Recipe(
        stages=["hte-fit", "structure-fit"],
        slots={
            "search": "forward",
            "scorer": "tau-risk",
            "discoverer": "cmb",
            "independence": "fisher-z",
            "orienter": "reci",
            "adjustment": "valid",
            "estimator": "t-learner",
        },
    )


@hookimpl
def htefs_recipe() -> Callable[[], Recipe]:
    return build_recipe
