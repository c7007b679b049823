from collections.abc import Callable

from htefs_core import Recipe, hookimpl


def build_recipe() -> Recipe:
    """A baseline of the HTE-FS paper: learn the whole graph by GFCI, and drop the treatment's descendants."""
    return Recipe(
        stages=["structure-fit"],
        slots={
            "discoverer": "gfci",
            "independence": "fisher-z",
            "orienter": "none",
            "adjustment": "valid",
            "estimator": "t-learner",
        },
    )


@hookimpl
def htefs_recipe() -> Callable[[], Recipe]:
    return build_recipe
