from collections.abc import Callable

from htefs_core import Recipe, hookimpl


def build_recipe() -> Recipe:
    """The O-set of the true graph, which a study supplies, or you do as the discoverer's `graph`."""
    return Recipe(
        stages=["structure-fit"],
        slots={
            "discoverer": "known",
            "independence": "fisher-z",
            "orienter": "none",
            "adjustment": "o-set",
            "estimator": "t-learner",
        },
    )


@hookimpl
def htefs_recipe() -> Callable[[], Recipe]:
    return build_recipe
