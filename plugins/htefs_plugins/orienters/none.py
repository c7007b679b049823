from attrs import frozen

from htefs_core import Problem, hookimpl


@frozen
class NoOrienter:
    """Leaves every undirected edge as it is."""

    def orient(self, problem: Problem, a: int, b: int) -> None:
        return None


@hookimpl
def htefs_orienter() -> type[NoOrienter]:
    return NoOrienter
