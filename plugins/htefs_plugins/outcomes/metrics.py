"""Parses the names of outcomes: a column, or a ratio of two as in `spend/visits`."""

from collections.abc import Collection, Hashable, Iterable, Sequence
from contextlib import suppress

from attrs import frozen

from htefs_core import InputError
from htefs_plugins.tables.frames import find_column


@frozen
class OutcomeMetric:
    """The mean of the column `numerator`, divided by the mean of `denominator` if there is one."""

    numerator: Hashable
    denominator: Hashable | None = None

    @property
    def name(self) -> Hashable:
        return self.numerator if self.denominator is None else f"{self.numerator}/{self.denominator}"

    @property
    def labels(self) -> tuple[Hashable, ...]:
        return (self.numerator,) if self.denominator is None else (self.numerator, self.denominator)


def parse_metrics(names: Iterable[Hashable], labels: Collection[Hashable], purpose: str) -> list[OutcomeMetric]:
    """The distinct metrics of `names`, in order. A column's own name takes precedence over a ratio."""
    metrics = list(dict.fromkeys(_parse_metric(name, labels, purpose) for name in names))
    if not metrics:
        raise InputError(f"Name at least one outcome{purpose}.")
    if len({metric.name for metric in metrics}) < len(metrics):
        raise InputError(f"A column and a ratio have the same name{purpose}. Rename the column.")
    return metrics


def list_outcome_labels(metrics: Sequence[OutcomeMetric]) -> list[Hashable]:
    """The columns that `metrics` are made of."""
    return list(dict.fromkeys(label for metric in metrics for label in metric.labels))


def _parse_metric(name: Hashable, labels: Collection[Hashable], purpose: str) -> OutcomeMetric:
    if not isinstance(name, str) or "/" not in name or name in labels:
        return OutcomeMetric(find_column(name, labels, purpose))
    # A column's name may hold a slash too, so each one is tried as the separator.
    splits = [(name[:index], name[index + 1 :]) for index, character in enumerate(name) if character == "/"]
    ratios = []
    for split in splits:
        with suppress(InputError):
            ratios.append(OutcomeMetric(*(find_column(part, labels) for part in split)))
    if len(ratios) > 1:
        readings = " or ".join(f"{ratio.numerator!r} over {ratio.denominator!r}" for ratio in ratios)
        raise InputError(f"{name!r}{purpose} could mean {readings}. Rename a column.")
    if not ratios:
        with suppress(InputError):
            return OutcomeMetric(find_column(name, labels))
        for part in splits[0]:
            find_column(part, labels, f", in the ratio {name!r}{purpose}")
    if ratios[0].numerator == ratios[0].denominator:
        raise InputError(f"The ratio {name!r}{purpose} divides a column by itself.")
    return ratios[0]
