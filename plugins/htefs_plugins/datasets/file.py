import math
from typing import Any

import numpy as np
import pandas as pd
from attrs import define, evolve, field, validators

from htefs_core import Array, InputError, Sample, find_columns, hookimpl, prepare, read_table
from htefs_plugins.shared.codebook import TableSource
from htefs_plugins.shared.dose import get_doses, has_dose


@define(eq=False)
class File(TableSource):
    """Your own table, split at random and bootstrapped. Without `effects`, judge by a scorer or by `rate`.

    Each draw sets the test rows aside first and resamples only the other_rows, so that no row is on both sides.

    Args:
        path: A file that `htefs fit` can read, or a directory of such files, each with a codebook of its name.
        treatment: The treatment's column.
        outcome: The outcome's column.
        post: The columns known to come after the treatment. The metrics are told, and the methods are not.
        ignore: Columns to leave out.
        control: The treatment value of the control arm, where that is not evident.
        treated: The treatment value to compare with the control.
        sheet: The sheet of a workbook that has several.
        bootstrap: If false, draws differ only in their split.
        test_share: The share of the rows to set aside.
        effects: The column with each row's true effect, if the table is simulated. The methods do not see it.
        pre: The columns known to come before it. Alone, it makes the others `post`; with `post`, they are left out.
        descriptions: What each column means, by its name. The methods are told.
        codebook: A JSON or TOML file with any of treatment, treated_values, outcome, pre, post, ignore and labels.
    """

    control: Any = None
    treated: Any = None
    bootstrap: bool = field(default=True, validator=validators.instance_of(bool))
    test_share: float = field(
        default=0.2, validator=[validators.instance_of(float), validators.gt(0), validators.lt(1)]
    )
    effects: str | None = field(default=None, kw_only=True)
    _full_sample: Sample | None = field(default=None, init=False, repr=False)
    _strata: Array = field(init=False, repr=False)
    """Each row's arm; for a dose, 0 for a low one and 1 for a high one."""

    def __attrs_post_init__(self) -> None:
        """Read and validate the table now, so that errors precede any run and workers need no access to `path`."""
        if self.members:
            return
        effects = self._read_effects()
        table = self.read()
        if table.treatment is None:
            raise InputError("Name the treatment's column, as `treatment` or in a codebook.")
        prepared = prepare(table.features, table.outcome, table.treatment, control=self.control, treated=self.treated)
        if len(prepared.arms) > 2:
            raise InputError(f"Of {len(prepared.arms)} arms, name one of {list(prepared.arms[1:])} as `treated`.")
        # Drop identifiers now, since the bootstrap's copies would make them look like categories.
        features = table.features.drop(columns=list(prepared.unusable)).iloc[prepared.rows]
        self._strata = prepared.problem.treatment.astype(int)
        treatment = get_doses(prepared.problem) if has_dose(prepared.problem) else self._strata
        self._full_sample = Sample(
            features,
            pd.Series(treatment, name=table.treatment.name),
            pd.Series(prepared.problem.outcome, name=table.outcome.name),
            effects=None if effects is None else _validate_effects(effects.iloc[prepared.rows]),
            post=None if table.post is None else table.post & frozenset(features),
            is_post_complete=self.pre is not None or "pre" in self._read_codebook(),
        )

    def _read_effects(self) -> pd.Series | None:
        """Return the column of true effects, and exclude it from the features."""
        if self.effects is None:
            return None
        table = read_table(self.path, self.sheet)
        label, *others = find_columns([self.effects], dict(table.items()), " (in effects)")
        if others:
            raise InputError(f"effects must name one column, but {self.effects!r} matches {len(others) + 1}.")
        self.ignore = (*self.ignore, self.effects)
        return table[label]

    def draw(self, seed: int) -> Sample:
        rng, full_sample = np.random.default_rng(seed), self._full_sample
        if full_sample is None:
            raise self.build_directory_error()
        train, test = [], []
        for arm in (0, 1):  # arm by arm, so that a rare one is on both sides
            rows = rng.permutation(np.flatnonzero(self._strata == arm))
            test_rows, other_rows = np.split(rows, [math.ceil(self.test_share * len(rows))])
            train += (rng.choice(other_rows, len(other_rows)) if self.bootstrap else other_rows).tolist()
            test += test_rows.tolist()
        rows = np.array(sorted(train) + sorted(test))
        return evolve(
            full_sample,
            features=full_sample.features.iloc[rows].reset_index(drop=True),
            treatment=full_sample.treatment.iloc[rows].reset_index(drop=True),
            outcome=full_sample.outcome.iloc[rows].reset_index(drop=True),
            effects=None if full_sample.effects is None else full_sample.effects[rows],
            test_rows=len(test),
            source_rows=rows,
        )


def _validate_effects(column: pd.Series) -> Array:
    effects = pd.to_numeric(column, errors="coerce").to_numpy(float, na_value=np.nan)
    if invalid_count := np.count_nonzero(~np.isfinite(effects)):
        raise InputError(f"effects must be numbers, but {column.name!r} has {invalid_count:,} rows without one.")
    return effects


@hookimpl
def htefs_dataset() -> type[File]:
    return File
