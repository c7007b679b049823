from functools import cache
from importlib.metadata import distribution
from typing import ClassVar

from attrs import evolve, field, frozen, validators

from htefs_core import Dataset, Sample, build, hookimpl

POST_TREATMENT_COLUMNS = ("wt82", "smkintensity82_71", "sbp", "dbp", "death", "yrdth", "modth", "dadth")
# A state's later tobacco prices are neither baseline values nor effects of one person's quitting.
FOLLOW_UP_PRICE_COLUMNS = ("hightax82", "price82", "tax82", "price71_82", "tax71_82")
ADMINISTRATIVE_COLUMNS = ("seqn", "id", "censored", "older")


@cache
def _build_file_dataset(bootstrap: bool) -> Dataset:
    spec = {
        "name": "file",
        "path": distribution("causaldata").locate_file("causaldata/nhefs/nhefs.dta"),
        "treatment": "qsmk",
        "outcome": "wt82_71",
        "post": POST_TREATMENT_COLUMNS,
        "ignore": FOLLOW_UP_PRICE_COLUMNS + ADMINISTRATIVE_COLUMNS,
        "bootstrap": bootstrap,
    }
    return build("dataset", spec)


@frozen
class Nhefs:
    """Quitting smoking and weight gain in 1,566 people, with the 1982 follow-up columns left in.

    The effects are unknown, so judge methods by a scorer. A fifth of the rows are set aside as test rows.

    Args:
        bootstrap: Whether each draw resamples its training rows.
    """

    citation: ClassVar = "Hernán and Robins, Causal Inference: What If, 2020; data of the US CDC"

    bootstrap: bool = field(default=True, validator=validators.instance_of(bool))

    def draw(self, seed: int) -> Sample:
        return evolve(_build_file_dataset(self.bootstrap).draw(seed), is_post_complete=True)


@hookimpl
def htefs_dataset() -> type[Nhefs]:
    return Nhefs
