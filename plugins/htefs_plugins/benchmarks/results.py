"""A finished study as one table of runs, and the statistics derived from it."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from attrs import define

from htefs_core.plugin_api.significance import Differences

from .grid import format_value
from .measures import DRAW_COLUMNS, RANK_NAMES, RESERVED_NAMES, SLOT_COLUMNS, STATUS_COLUMNS
from .model_selection import evaluate_scorers
from .plan import Study
from .runs import Record

TIE_DIGITS = 6
"""Values that agree to this many significant digits are tied, so that rounding error decides no rank."""


@define(eq=False, slots=False, repr=False)
class Results:
    """What `compare` returns.

    Attributes:
        runs: The content of results.csv: a row per dataset, repeat and method.
        ranking: A row per method, best first: its mean rank, its median time, its failures, and the mean of each
            metric. With several datasets, only metrics without a unit are averaged here.
        summary: A row per metric, dataset and method: the mean and its standard error, and the same for the paired
            difference from the baseline.
        model_selection: A row per dataset, repeat and item of `scorers`: the method that it selects, its regret and
            its rank correlation with the test metric.
    """

    study: Study
    table: pd.DataFrame
    """`runs`, with the time whether or not the config asks for it."""
    settings: list[str]
    """The columns that hold dataset parameters, given or drawn."""
    inferred_post: Mapping[tuple[str, int], list[str]]
    """By dataset and repeat: the columns that the scorers treated as post-treatment without being told."""
    is_stored: bool = False

    @classmethod
    def from_records(cls, study: Study, records: Mapping[str, Record], is_stored: bool = False) -> Results:
        measure_names = [measure.name for measure in study.measures]
        reserved = {*RESERVED_NAMES, *measure_names}
        rows: list[dict[str, Any]] = []
        setting_names: dict[str, None] = {}
        inferred_post = {}
        order = {setting: index for index, setting in enumerate(study.datasets)}
        for draw in sorted(study.iterate_draws(), key=lambda draw: order[draw.setting]):
            draw_records = [records[draw.get_run_key(method)] for method in study.methods]
            values = {**draw.setting.parameters, **next((r["settings"] for r in draw_records if "settings" in r), {})}
            settings = {f"dataset {key}" if key in reserved else key: _to_cell(v) for key, v in values.items()}
            setting_names |= dict.fromkeys(settings)
            for method, record in zip(study.methods, draw_records, strict=True):
                row = {"dataset": draw.setting.label, "repeat": draw.repeat, "method": method.label}
                row |= {measure.name: record.get("metrics", {}).get(measure.key) for measure in study.measures}
                row |= {"time": record.get("time"), "status": record["status"], "error": record["error"]}
                rows.append(row | {"seed": draw.seed, **method.slot_labels, **settings})
                if "inferred_post" in record:
                    inferred_post[draw.setting.label, draw.repeat] = record["inferred_post"]
        table = pd.DataFrame(rows).astype(dict.fromkeys(["time", *measure_names], float))
        table[list(setting_names)] = table[list(setting_names)].convert_dtypes()
        results = cls(study, table, list(setting_names), inferred_post, is_stored)
        for name in RANK_NAMES:
            table[name] = results._compute_overall_ranks()
        return results

    @property
    def runs(self) -> pd.DataFrame:
        names = dict.fromkeys([*(measure.name for measure in (*self.study.metrics, *self.study.scorers)), "rank"])
        slots = [slot for slot in SLOT_COLUMNS if slot in self.table]
        return self.table[[*DRAW_COLUMNS, "method", *names, *STATUS_COLUMNS, *slots, *self.settings]]

    @cached_property
    def ranking(self) -> pd.DataFrame:
        by_method = self.table.groupby("method", sort=False)
        ranking = by_method[["rank", *self.pooled_metrics]].mean()
        ranking["time"] = by_method["time"].median()
        ranking["failures"] = (self.table["status"] != "ok").groupby(self.table["method"]).sum()
        return ranking.sort_values("rank", kind="stable")

    @cached_property
    def summary(self) -> pd.DataFrame:
        runs = self.table.melt([*DRAW_COLUMNS, "method"], self.measured_metrics, "metric", "metric value")
        values = runs["metric value"].astype(float)
        is_baseline = runs["method"] == self.study.baseline
        baseline = values.where(is_baseline).groupby([runs[key] for key in ("metric", *DRAW_COLUMNS)]).transform("max")
        groups = runs.assign(value=values, difference=values - baseline).groupby(
            ["metric", "dataset", "method"], sort=False
        )
        return groups.agg(
            mean=("value", "mean"),
            standard_error=("value", "sem"),
            count=("value", "count"),
            difference=("difference", "mean"),
            difference_standard_error=("difference", "sem"),
            pair_count=("difference", "count"),
        )

    @cached_property
    def model_selection(self) -> pd.DataFrame:
        return evaluate_scorers(self.table, self.study.scorers, self.ranked_by, self.higher_is_better)

    @cached_property
    def measured_metrics(self) -> list[str]:
        """The metrics, other than the time and the rank, that have a value in some run."""
        return [m.name for m in self.study.metrics if m.metric and self.table[m.name].notna().any()]

    @cached_property
    def pooled_metrics(self) -> list[str]:
        """The measured metrics whose values have one unit across all the datasets."""
        unitless = {metric.name for metric in self.study.metrics if metric.unitless}
        return [name for name in self.measured_metrics if name in unitless or len(self.study.datasets) == 1]

    @cached_property
    def higher_is_better(self) -> dict[str, bool]:
        """The direction of each measured metric that has one."""
        measured = (metric for metric in self.study.metrics if metric.name in self.measured_metrics)
        return {metric.name: metric.higher_is_better for metric in measured if metric.higher_is_better is not None}

    @cached_property
    def primary_metrics(self) -> list[str]:
        """The metrics that rank the methods wherever they have a value."""
        return [m.name for m in self.study.metrics if m.name in self.higher_is_better and not m.secondary]

    @cached_property
    def ranked_by(self) -> pd.Series:
        """For each run, the metric that ranks it: the first that its draw has, with the secondary ones last."""
        time_metric = [metric.name for metric in self.study.metrics if metric.name == "time"]
        names = pd.Series(None, self.table.index, dtype=object)
        for name in dict.fromkeys([*self.primary_metrics, *self.higher_is_better, *time_metric]):
            names[names.isna() & self.compute_ranks(name).notna()] = name
        return names

    @property
    def ranked_draw_count(self) -> int:
        return int(self.table["rank"].count()) // len(self.study.methods)

    @cached_property
    def differences(self) -> Differences | None:
        """Between the methods in the order of `ranking`. None if there is nothing to compare."""
        labels = pd.Index([method.label for method in self.study.methods])
        if len(labels) < 2 or not self.ranked_draw_count:
            return None
        ranks = self.table["rank"].dropna().to_numpy().reshape(-1, len(labels))
        return self.study.significance.compare(ranks[:, labels.get_indexer(self.ranking.index)])

    def compute_ranks(self, metric: str) -> pd.Series:
        """Return each run's rank within its draw, from 1 for the best value.

        Ties get their mean rank, and failures share the last ranks. A draw where no method has a value has no ranks.
        """
        values = self.table[metric].map(lambda value: float(f"{value:.{TIE_DIGITS}g}"))
        by_draw = values.groupby(np.arange(len(values)) // len(self.study.methods))
        ascending = not self.higher_is_better.get(metric, False)
        return by_draw.rank(ascending=ascending, na_option="bottom").where(by_draw.transform("count") > 0)

    def _compute_overall_ranks(self) -> pd.Series:
        ranks = pd.Series(np.nan, self.table.index)
        for name in self.ranked_by.dropna().unique():
            ranks = ranks.mask(self.ranked_by == name, self.compute_ranks(name))
        return ranks

    def __repr__(self) -> str:
        return self.ranking.to_string(float_format="{:.5g}".format)

    def _repr_html_(self) -> str:
        return self.ranking.to_html(float_format="{:.5g}".format)


def _to_cell(value: Any) -> Any:
    return value if isinstance(value, int | float) else format_value(value)
