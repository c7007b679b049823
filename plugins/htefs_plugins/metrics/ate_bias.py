from attrs import field, frozen, validators

from htefs_core import HeldOut, Result, hookimpl


@frozen
class AteBias:
    """The distance from the stated average effect to the true one, over the rows that were fitted.

    Args:
        signed: Give the estimate minus the truth, whose mean over repeats is the bias proper. It ranks nothing.
    """

    signed: bool = field(default=False, validator=validators.instance_of(bool))

    @property
    def higher_is_better(self) -> bool | None:
        return None if self.signed else False

    def measure(self, result: Result, test: HeldOut) -> float | None:
        if test.average_effect is None:
            return None
        error = result.ate - test.average_effect
        return error if self.signed else abs(error)


@hookimpl
def htefs_metric() -> type[AteBias]:
    return AteBias
