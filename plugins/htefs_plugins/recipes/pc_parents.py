from collections.abc import Callable

from htefs_core import Recipe, hookimpl


def build_recipe() -> Recipe:
    """A baseline of the HTE-FS paper: adjust for the treatment's parents, found by PC-Simple."""
    return Recipe(
        stages=["structure-fit"],
        slots={
            "discoverer": "pc-simple",
            "independence": "fisher-z",
            "orienter": "reci",
            "adjustment": "parents",
            "estimator": "t-learner",
        },
    )


@hookimpl
def htefs_recipe() -> Callable[[], Recipe]:
    return build_recipe
