"""A file's rows with their effects added, a chunk at a time."""

from collections import Counter
from collections.abc import Hashable, Iterable, Iterator, Mapping
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa
from attrs import define, field, frozen

from htefs_core import HasDoseResponse, services, supports, wording
from htefs_core.data.problem import Array
from htefs_core.data.rule import Rule
from htefs_core.data.scoring import Scoring
from htefs_core.errors import InputError
from htefs_core.files import replace_atomically
from htefs_core.model.monitoring import DriftMonitors

from ..readers.chunk import Chunk
from .formats import COMPRESSIONS, encode_csv, is_parquet, write_csv, write_parquet
from .streaming import Scan

ALPHA = 0.05


@define(eq=False)
class PredictionTotals:
    """Counts and sums over the rows that were scored."""

    row_count: int = 0
    fallback_count: int = 0
    """The rows that got the fallback for some column."""
    fallback_counts: Counter[Hashable] = field(factory=Counter)
    """By column."""
    arm_counts: Counter[Any] = field(factory=Counter)
    """By recommended arm, the control first."""
    total_cost: float = 0.0
    monitor_sums: Mapping[str, Array] = field(factory=dict)

    def add_totals(self, other: PredictionTotals) -> None:
        self.row_count += other.row_count
        self.fallback_count += other.fallback_count
        self.total_cost += other.total_cost
        self.monitor_sums = {name: self.monitor_sums.get(name, 0) + sums for name, sums in other.monitor_sums.items()}
        self.fallback_counts += other.fallback_counts
        self.arm_counts.update(other.arm_counts)

    def format_sentences(self, monitors: DriftMonitors) -> Iterator[str]:
        if self.arm_counts.total():
            (_, control_count), *treated = self.arm_counts.items()
            share = wording.percent(1 - control_count / self.row_count)
            cost = f", at a total cost of {wording.number(self.total_cost)}" if self.total_cost else ""
            arms = wording.names([f"{arm} for {wording.count(count, 'row')}" for arm, count in treated], len(treated))
            yield f"The policy treats {share} of the rows{cost}. Recommended: {arms}."
        if self.fallback_count:
            columns = wording.names(f"{count:,} in `{label}`" for label, count in self.fallback_counts.most_common())
            yield (
                f"A value that the fit never saw is in {wording.count(self.fallback_count, 'row')} ({columns}). It "
                "counts as that of an average row, and the column `fallback` marks it."
            )
        yield from monitors.warnings(self.monitor_sums)


@frozen(eq=False)
class PredictionJob:
    """Adds the effects to a chunk. It can be sent to another process."""

    scoring: Scoring
    rule: Rule | None = None
    monitors: DriftMonitors | None = None
    """Given for new rows, which it compares with the fitted ones."""
    flags: Mapping[str, Array] = field(factory=dict)
    """Further columns, with a value for every row of the file."""
    doses: tuple[float, float] | None = None
    """For a dose, the two between which the effects are given. By default they are slopes."""
    is_parquet: bool = False
    delimiter: str = ","

    def __call__(self, chunk: Chunk, first_row: int) -> tuple[Any, PredictionTotals]:
        """The chunk as Arrow's table or as delimited text."""
        return self._encode_chunk(chunk, first_row, with_header=first_row == 0)

    def write_part(self, directory: Path, suffix: str, chunk: Chunk, first_row: int) -> PredictionTotals:
        """Write the chunk to a file of its own. The files' names sort in the order of the rows."""
        block, totals = self._encode_chunk(chunk, first_row, with_header=True)
        (write_parquet if self.is_parquet else write_csv)([block], directory / f"part-{first_row:012d}{suffix}")
        return totals

    def compute_columns(self, chunk: Chunk, first_row: int) -> tuple[dict[str, Any], PredictionTotals]:
        scoring, row_count = self.scoring, len(chunk.cells)
        features, fallback_masks = encode_features(scoring, chunk)
        reported = services.doses.select_dose_contrast(scoring, self.doses) if self.doses else scoring
        effects, (low, high) = reported.effects(features), reported.intervals(features, ALPHA)
        added, totals = {}, PredictionTotals(row_count)
        for index, arm in enumerate(scoring.arms[1:]):
            for name, values in (("effect", effects), ("effect_low", low), ("effect_high", high)):
                added[format_arm_column(name, arm, scoring.arms)] = values[:, index]
        added |= {name: values[first_row : first_row + row_count] for name, values in self.flags.items()}
        if self.rule and supports(scoring.predictors[0].effects, HasDoseResponse):
            rows = read_rule_columns(scoring, self.rule, chunk, first_row)
            added["recommended"] = services.doses.recommend_doses(scoring, self.rule, features, rows)
        elif self.rule:
            rows = read_rule_columns(scoring, self.rule, chunk, first_row)
            arms = self.rule.assign(effects, rows=rows)
            added["recommended"] = pa.array([str(arm) for arm in scoring.arms]).take(arms)
            counts = np.bincount(arms, minlength=len(scoring.arms)).tolist()
            totals.arm_counts.update(dict(zip(scoring.arms, counts, strict=True)))
            totals.total_cost = float(self.rule.read_costs(rows)[arms > 0, arms[arms > 0] - 1].sum())
        if self.monitors:
            added["fallback"] = sum(fallback_masks.values(), np.zeros(row_count, bool)).astype(np.int8)
            totals.fallback_count, totals.monitor_sums = int(added["fallback"].sum()), self.monitors.sums(features)
            totals.fallback_counts.update({label: int(mask.sum()) for label, mask in fallback_masks.items()})
        return added, totals

    def _encode_chunk(self, chunk: Chunk, first_row: int, with_header: bool) -> tuple[Any, PredictionTotals]:
        added, totals = self.compute_columns(chunk, first_row)
        cells = chunk.cells if self.is_parquet else chunk.format_cells()
        used_names = {*added, *cells.column_names}
        names = [_find_unused_name(name, used_names) if name in added else name for name in cells.column_names]
        block = pa.table([*cells.columns, *added.values()], [*names, *added])
        return block if self.is_parquet else encode_csv(block, with_header, self.delimiter), totals


def encode_features(scoring: Scoring, chunk: Chunk) -> tuple[Array, dict[Hashable, Array]]:
    """The chunk's features, and for each column a mask of the rows that got the fallback."""
    return scoring.encoder.encode_marked(scoring.encoder.read(chunk, scoring.kept), scoring.kept)


def read_rule_columns(scoring: Scoring, rule: Rule, chunk: Chunk, first_row: int) -> pd.DataFrame:
    """The columns that `rule` reads, indexed by the rows' numbers in their file."""
    labels = [*(label for label in rule.cost_columns if label is not None), *(label for label, *_ in rule.tie_columns)]
    index = pd.RangeIndex(first_row, first_row + len(chunk.cells))
    if not labels:
        return pd.DataFrame(index=index)
    text_labels = [label for label, _, is_text in rule.tie_columns if is_text]
    is_named = all(isinstance(label, str) for label in labels)
    table = chunk.parse_columns(labels if is_named else None, text_labels)
    return scoring.pick_rule_columns(table, rule).set_axis(index)


def format_arm_column(name: str, arm: Any, arms: tuple[Any, ...]) -> str:
    return name if len(arms) == 2 else f"{name}[{arm}]"


def write_file(job: PredictionJob, scan: Scan, path: Path) -> PredictionTotals:
    """`path` appears only when it is complete."""
    with replace_atomically(path) as temporary_path:
        return write_scored(scan(job), temporary_path)


def write_parts(job: PredictionJob, scan: Scan, path: Path) -> PredictionTotals:
    """As `write_file`, where `path` becomes a directory with a file for each chunk, written by whoever scored it."""
    if path.exists():
        raise InputError(f"{path} exists. With --parts, --out must name a new directory.")
    path.parent.mkdir(parents=True, exist_ok=True)
    suffix = "".join(path.suffixes[-2 if path.suffix.lower() in COMPRESSIONS else -1 :]) or ".csv"
    with TemporaryDirectory(prefix=f".{path.name}.", dir=path.parent, ignore_cleanup_errors=True) as name:
        # Workers may run as other users, whom the mode of a temporary directory would exclude.
        (directory := Path(name).absolute() / path.name).mkdir()
        directory.parent.chmod(directory.stat().st_mode)
        file_totals = PredictionTotals()
        for totals in scan(partial(job.write_part, directory, suffix)):
            file_totals.add_totals(totals)
        directory.rename(path)
    return file_totals


def write_scored(scored: Iterable[tuple[Any, PredictionTotals]], path: Path) -> PredictionTotals:
    """Write a job's blocks, in the format of the path's suffix."""
    file_totals = PredictionTotals()
    (write_parquet if is_parquet(path) else write_csv)(accumulate_totals(scored, file_totals), path)
    return file_totals


def accumulate_totals(scored: Iterable[tuple[Any, PredictionTotals]], file_totals: PredictionTotals) -> Iterator[Any]:
    for block, totals in scored:
        file_totals.add_totals(totals)
        yield block


def _find_unused_name(name: str, used_names: set[str]) -> str:
    return _find_unused_name(f"input_{name}", used_names) if name in used_names else name
