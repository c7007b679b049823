"""The attributes by which a plugin describes itself."""

import inspect
from collections.abc import Sequence

from attrs import fields, frozen


@frozen
class Declarations:
    """Any plugin may have these attributes. One that is absent or None takes its default.

    Attributes:
        offers: What it supports, out of "weights", "groups", "intervals", "controls" (a W apart from X) and "graph".
            A discoverer offers "graph" by default. An estimator, a design or an analysis runs on a continuous
            treatment only if it offers "dose".
        needs: What another plugin of the recipe must offer.
        ignores: The slots that are unused beside it, so that a user who names one is told.
        slots: For a stage, the slots that it uses.
        extra: The name of the extra that it needs, and the modules that the extra installs, as `("nets", "torch")`.
        citation: Where the method was published.
        order: For a design or an analysis, its sort key.
        across_arms: For an analysis, True to receive the result of all arms once.
    """

    offers: Sequence[str] | None = None
    needs: Sequence[str] = ()
    ignores: Sequence[str] = ()
    slots: Sequence[str] = ()
    extra: Sequence[str] = ()
    citation: str | None = None
    order: float = 100
    across_arms: bool = False


def get_declarations(plugin: object) -> Declarations:
    """Read them from a plugin or its class. A property depends on the parameters, so on a class it is skipped."""
    values = {field.name: getattr(plugin, field.name, None) for field in fields(Declarations)}
    return Declarations(
        **{name: value for name, value in values.items() if value is not None and not inspect.isdatadescriptor(value)}
    )


def get_offers(kind: str, plugin: object) -> set[str]:
    offers = get_declarations(plugin).offers
    return set(offers) if offers is not None else {"graph"} if kind == "discoverer" else set()
