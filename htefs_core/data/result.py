"""The one value that analyses, metrics, plots and the report take."""

from collections.abc import Hashable, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd
from attrs import field, frozen

from ..errors import InputError
from .capabilities import HasModifiers, HasNotes, HasPopulation, supports
from .estimate import Estimate
from .prepared import Prepared
from .problem import Array, Problem
from .scoring import Scoring
from .selection import Selection, Verdict

if TYPE_CHECKING:
    from ..plugin_api.parts import Parts
    from ..plugin_api.protocols import Effects

UNEXAMINED = Verdict("uncertain", "kept; this recipe does not look at when it was measured")


@frozen(eq=False, slots=False)
class Result:
    """A fit: the problem, the selection and the effects.

    With three or more arms the columns are chosen once, and each of `comparisons` has one arm's effects.
    """

    prepared: Prepared
    """The problem in the user's terms: labels, arms and rows."""
    selection: Selection
    estimates: tuple[Estimate, ...]
    """One for each arm but the control."""
    options: Mapping[str, Any] = field(factory=dict)
    """The parameters of `HTEFS` that gave it."""
    whole: Result | None = field(default=None, repr=False)
    """For one of several `comparisons`, the result of all arms."""

    @cached_property
    def comparisons(self) -> tuple[Result, ...]:
        """A result for each arm against the control. With two arms, that is this one."""
        if len(self.estimates) == 1:
            return (self,)
        return tuple(
            Result(self.prepared.comparison(arm), estimate.fit.selection, (estimate,), self.options, self)
            for arm, estimate in enumerate(self.estimates, 1)
        )

    @property
    def estimate(self) -> Estimate:
        if len(self.estimates) > 1:
            raise InputError("This fit has several arms. Take one of its `comparisons`.")
        return self.estimates[0]

    @property
    def problem(self) -> Problem:
        return self.estimate.fit.problem if len(self.estimates) == 1 else self.prepared.problem

    @property
    def parts(self) -> Parts:
        return self.estimates[0].parts

    @property
    def effects(self) -> Effects:
        return self.estimate.effects

    @property
    def ate(self) -> float:
        return self.estimate.average

    def ate_interval(self, alpha: float = 0.05) -> tuple[float, float]:
        return self.estimate.average_interval(alpha)

    def ordinary_interval(self, alpha: float = 0.05) -> tuple[float, float]:
        """The average's interval before it is widened for open questions."""
        return self.estimate.own_average_interval(alpha)

    @property
    def population(self) -> str:
        """The rows that the average describes, in words."""
        labels = [effects.population for effects in self._effect_models if supports(effects, HasPopulation)]
        parts = [part for label in (self.prepared.population, *labels) if label for part in label.split("; ")]
        return "; ".join(dict.fromkeys(part for part in parts if part != "all rows")) or "all rows"

    @property
    def notes(self) -> list[str]:
        notes = [note for effects in self._effect_models if supports(effects, HasNotes) for note in effects.notes]
        return list(dict.fromkeys([*self.prepared.notes, *self.selection.notes, *notes]))

    @property
    def _effect_models(self) -> list[Effects]:
        return [estimate.effects for estimate in self.estimates]

    @cached_property
    def modifier_nodes(self) -> tuple[int, ...]:
        """The columns that the effect of any arm varies with."""
        sources = [effects if supports(effects, HasModifiers) else self.selection for effects in self._effect_models]
        return tuple(sorted({node for source in sources for node in source.modifiers}))

    @cached_property
    def roles(self) -> pd.DataFrame:
        """A row per input column: role, modifier, kept, reason and p_post; and with `timing=`, its terms by source."""
        problem, selection, kept = self.problem, self.selection, set(self.selection.kept)
        rows = {label: ("unusable", False, False, reason, np.nan) for label, reason in self.prepared.unusable.items()}
        p_post = {**selection.p_post, **dict.fromkeys(problem.pre, 0.0), **dict.fromkeys(problem.post, 1.0)}
        for node, column in problem.columns.items():
            verdict = selection.verdicts.get(node, UNEXAMINED)
            is_modifier = node in self.modifier_nodes
            rows[column.label] = (verdict.role, is_modifier, node in kept, verdict.reason, p_post.get(node, np.nan))
        labels = self.prepared.labels
        index = pd.Index(labels, dtype=object, name="column", tupleize_cols=False)
        table = pd.DataFrame([rows[label] for label in labels], index, ["role", "modifier", "kept", "reason", "p_post"])
        for name, log_odds in selection.log_odds_by_source.items() if self.parts.timing is not None else ():
            by_label = {problem.label(node): value for node, value in log_odds.items()}
            table[f"log_odds_{name}"] = [by_label.get(label, np.nan) for label in labels]
        return table if labels else table.astype({"modifier": bool, "kept": bool, "p_post": float})

    @property
    def features(self) -> list[Hashable]:
        """The labels of the kept columns."""
        return list(self.roles.index[self.roles.kept])

    @property
    def modifiers(self) -> list[Hashable]:
        return list(self.roles.index[self.roles.modifier])

    @property
    def questions(self) -> list[Hashable]:
        """The labels of the columns worth asking about, the most valuable first."""
        return [self.problem.label(node) for node in self.selection.questions]

    @property
    def readings(self) -> list[dict[str, Any]]:
        """For each set of columns whose timing is open, the average effect if it is the other."""
        kept = set(self.selection.kept)
        return [
            {
                "columns": [self.problem.label(node) for node in reading.columns],
                "timing": "before" if set(reading.columns) & set(reading.adjusters) - kept else "after",
                "ate": other.average,
            }
            for reading, other in zip(self.selection.readings, self.estimate.others, strict=True)
        ]

    @cached_property
    def fitted_effects(self) -> Array:
        """The effect for each row of `problem`."""
        return self.problem.map_rows(self.estimate.predict, self.selection.kept)

    @property
    def scoring(self) -> Scoring:
        return Scoring(self.prepared.encoder, self.selection.kept, self.prepared.arms, self.estimates)

    def predict(self, table: Any) -> Array:
        """The effect for each row of a table of new rows. With several arms, a column for each."""
        effects = self.scoring.predict(table)
        return effects[:, 0] if len(self.estimates) == 1 else effects

    def predict_interval(self, table: Any, alpha: float = 0.05) -> tuple[Array, Array]:
        ends = self.scoring.predict_interval(table, alpha)
        low, high = ends[..., 0] if len(self.estimates) == 1 else ends
        return low, high
