from collections.abc import Callable

from htefs_core import Recipe, hookimpl


def build_recipe() -> Recipe:
    """The first stage of HTE-FS alone: keep the columns that improve the effect model's score."""
    return Recipe(
        stages=["hte-fit"],
        slots={
            "search": "forward",
            "scorer": "tau-risk",
            "estimator": "t-learner",
        },
    )


@hookimpl
def htefs_recipe() -> Callable[[], Recipe]:
    return build_recipe
