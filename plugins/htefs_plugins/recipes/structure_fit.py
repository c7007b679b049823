from collections.abc import Callable

from htefs_core import Recipe, hookimpl


def build_recipe() -> Recipe:
    """The second stage of HTE-FS alone: learn the local graph, and drop the treatment's descendants."""
    return Recipe(
        stages=["structure-fit"],
        slots={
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
