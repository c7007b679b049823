"""A treatment rule as plain data. A row's arm is a function of that row alone."""

from collections.abc import Hashable, Iterable

import numpy as np
import pandas as pd
from attrs import field, frozen

from ..errors import InputError
from .problem import Array

# Relative. The same row's effect may differ in its last digits from one batch to another.
TIE_TOLERANCE = 1e-9
# Its multiples modulo 1 are equidistributed over any run of integers.
GOLDEN_RATIO = (5**0.5 - 1) / 2
# Text is hashed by its first 40 characters, enough for a UUID. No integer combination of these weights is an integer.
CHARACTER_WEIGHTS = 100 * np.sin(np.arange(1, 41))


def _convert_floats(values: Iterable[float]) -> tuple[float, ...]:
    return tuple(map(float, values))


@frozen
class Rule:
    """Gives each row its arm of the largest net effect, if that is above `threshold`, and otherwise the control.

    `effects` and `costs` have a row for each row, and a column for each arm but the control. Arms are numbered from 0,
    the control. `rows` is a DataFrame with the `cost_columns` and, where available, the `tie_columns`.
    """

    costs: tuple[float, ...] = field(converter=_convert_floats)
    """Of each arm but the control: in the outcome's units, or in money if there is a `price`."""
    lower_is_better: bool = False
    threshold: float = 0.0
    tied_share: float = 0.0
    """The share of the rows exactly at the threshold that the budget has room for."""
    cost_columns: tuple[Hashable | None, ...] = ()
    """For each arm but the control, the column that is added to its cost, if any."""
    price: float | None = None
    """Under a budget in money, its shadow price: the effect that one unit of cost must buy."""
    tie_columns: tuple[tuple[Hashable, float, bool], ...] = ()
    """The columns whose hash breaks ties: each one's label, its multiplier, and whether it is hashed as text."""
    ties_use_index: bool = True
    """Whether the index enters the hash too. It also stands in for `tie_columns` that a table lacks."""

    def net(self, effects: Array, costs: Array | None = None) -> Array:
        """What each arm is worth to each row, less its cost."""
        return (-effects if self.lower_is_better else effects) - self._convert_costs(costs)

    def above_and_tied(self, net: Array, costs: Array | None = None) -> tuple[Array, Array]:
        """Which net effects pass the threshold, and which lie at it."""
        tied = np.abs(net - self.threshold) <= self._compute_tolerance(costs)
        return (net > self.threshold) & ~tied, tied

    def choose(self, effects: Array, costs: Array | None = None) -> tuple[Array, Array]:
        """Each row's best arm besides the control, and the probability that the row gets it."""
        return self.choose_with_fallback(effects, costs)[:2]

    def choose_with_fallback(self, effects: Array, costs: Array | None = None) -> tuple[Array, Array, Array]:
        """As `choose`, and the arm that the row gets otherwise: under a `price`, that may be a cheaper, tied arm."""
        net = self.net(effects, costs)
        best = net.max(axis=1)
        above, tied = self.above_and_tied(best, costs)
        is_best = net >= (best - self._compute_tolerance(costs))[:, None]
        usage = (np.array(self.costs) if costs is None else costs) * (self.price is not None)
        arms = np.where(is_best, usage, -np.inf).argmax(axis=1) + 1
        fallback = (np.where(is_best, usage, np.inf).argmin(axis=1) + 1) * above
        return arms, np.where(arms == fallback, 1.0, (above | tied) * self.tied_share), fallback

    def assign(self, effects: Array, first_row: int = 0, rows: pd.DataFrame | None = None) -> Array:
        """Each row's arm. Without `rows`, the index counts from `first_row`."""
        rows = pd.DataFrame(index=range(first_row, first_row + len(effects))) if rows is None else rows
        arms, probability, fallback = self.choose_with_fallback(effects, self.read_costs(rows))
        if len(tied := np.flatnonzero((probability > 0) & (probability < 1))):
            probability[tied] = self.hash_rows(rows.iloc[tied]) < self.tied_share
        return np.where(probability > 0, arms, fallback)

    def read_costs(self, rows: pd.DataFrame) -> Array:
        """Each row's cost of each arm."""
        costs = np.tile(self.costs, (len(rows), 1))
        minimum = -np.inf if self.price is None else 0
        for arm, label in enumerate(self.cost_columns):
            costs[:, arm] += 0 if label is None else _convert_numbers(rows[label])
            if (is_invalid := ~np.isfinite(costs[:, arm]) | (costs[:, arm] < minimum)).any():
                raise InputError(
                    f"The cost column {label!r} must hold a {'non-negative ' * (minimum == 0)}number in every row, "
                    f"but it has {rows[label].iloc[is_invalid.argmax()]} at index {rows.index[is_invalid.argmax()]}."
                )
        return costs

    def hash_rows(self, rows: pd.DataFrame) -> Array:
        """A number in [0, 1) for each row. It is a weighted sum modulo 1, so that any SQL engine can compute it."""
        total, has_columns = np.zeros(len(rows)), all(label in rows for label, *_ in self.tie_columns)
        for label, multiplier, is_text in self.tie_columns if has_columns else ():
            values = _hash_text(rows[label]) if is_text else _convert_numbers(rows[label])
            total += multiplier * np.nan_to_num(values, posinf=0, neginf=0)
        if self.ties_use_index or not has_columns:
            index = rows.index if rows.index.dtype.kind in "iu" else pd.util.hash_pandas_object(rows.index)
            total += (index.to_numpy(np.uint64) % 2**32 + 1) * GOLDEN_RATIO
        return total % 1

    def _convert_costs(self, costs: Array | None) -> Array:
        """`costs` in the outcome's units."""
        return (1 if self.price is None else self.price) * (np.array(self.costs) if costs is None else costs)

    def _compute_tolerance(self, costs: Array | None) -> Array:
        return TIE_TOLERANCE * (self.threshold + np.abs(self._convert_costs(costs)).max(axis=-1))


def _convert_numbers(column: pd.Series) -> Array:
    return pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)


def _hash_text(column: pd.Series) -> Array:
    texts = column.astype("str").to_numpy(f"U{len(CHARACTER_WEIGHTS)}", na_value="")
    return texts.view(np.uint32).reshape(len(texts), -1) @ CHARACTER_WEIGHTS
