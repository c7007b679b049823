from collections.abc import Callable

from htefs_core import Recipe, hookimpl


def build_recipe() -> Recipe:
    """No selection: the estimator gets every column."""
    return Recipe(stages=[], slots={"estimator": "t-learner"})


@hookimpl
def htefs_recipe() -> Callable[[], Recipe]:
    return build_recipe
