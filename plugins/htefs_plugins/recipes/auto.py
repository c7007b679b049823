from collections.abc import Callable

from htefs_core import Recipe, hookimpl


def build_recipe() -> Recipe:
    """The default: drop leaks, judge each column's timing, then find the modifiers."""
    return Recipe(
        stages=["leaks", "timing", {"name": "hte-fit", "narrow": "modifiers"}],
        slots={
            "search": "none",
            "scorer": "tau-risk",
            "discoverer": "order-search",
            "orienter": "none",
            "adjustment": "o-set",
            "estimator": "adaptive",
            "independence": "fisher-z",
        },
        # The estimator picks the modifiers by itself, so a search runs only for a user who brings a scorer.
        implied={"scorer": {"search": {"name": "forward", "allow_empty": True}}},
    )


@hookimpl
def htefs_recipe() -> Callable[[], Recipe]:
    return build_recipe
