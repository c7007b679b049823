"""The work of `htefs fit` and `htefs demo`, apart from their flags, so that `--help` imports none of it."""

import logging
from collections.abc import Hashable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
import pyarrow as pa
from attrs import define, evolve, field

from htefs_core import Parts, wording
from htefs_core.data.prepared import Prepared
from htefs_core.data.result import Result
from htefs_core.errors import InputError
from htefs_core.files import check_output_paths
from htefs_core.pipeline.analyses import Section, analyse_all
from htefs_core.pipeline.fitting import assemble_from_options, fit_with_options, prepare_table
from htefs_plugins import reports
from htefs_plugins.analyses.policy.terms import parse_policy_flags
from htefs_plugins.plans.dataset import DatasetRecord
from htefs_plugins.reports.staging import StagedDirectory
from htefs_plugins.tables.encoding.declarations import match_columns
from htefs_plugins.tables.frames import normalize_label
from htefs_plugins.tables.readers.chunk import Piece
from htefs_plugins.tables.readers.codebook import read_codebook
from htefs_plugins.tables.readers.reading import Source, read_pieces, require_existing_path
from htefs_plugins.tables.writers.predictions import PredictionTotals, accumulate_totals
from htefs_plugins.tables.writers.streaming import map_on_threads

from .columns import pick_columns, restore_category_spellings, split_names
from .output_directory import FILES, create_prediction_job, stage_fit_files, stage_plan

if TYPE_CHECKING:
    from htefs_plugins.plans.reading import Plan

DECLARATIONS = ("pre", "post", "adjust")

log = logging.getLogger("htefs")


@define(eq=False)
class FitJob:
    data: Source
    flags: Mapping[str, Any]
    """The values of the flags of `htefs fit`, by name."""
    options: Mapping[str, Any]
    """The parameters of `HTEFS` that the plan and the flags set directly."""
    vector_flags: Sequence[str]
    """The names of the flags that each name one column as a per-row argument of the fit."""
    plan_flags: Mapping[str, Any]
    """Those of `flags` that the plan stores."""
    out: Path | None = None
    new: Path | None = None
    _dataset: DatasetRecord | None = field(default=None, init=False)
    _requests: dict[str, dict[str, Any]] = field(factory=dict, init=False)

    def fit(self) -> Result:
        self.validate_flags()
        return self.fit_table(self.read_table())

    def validate_flags(self) -> None:
        """Check the plugins, the policy and the output paths, before the table is read."""
        flags = self.flags
        assemble_from_options(self.options)
        inputs = [require_existing_path(path) for path in (self.data.path, self.new, flags["codebook"]) if path]
        policy = parse_policy_flags(flags["cost"], flags["budget"], flags["spend"], flags["lower_is_better"])
        self._requests = {"policy": policy} if policy else {}
        if flags["allocation"] is not None:
            self._requests["allocation"] = {"shares": flags["allocation"]}
        check_output_paths(self._list_output_paths(), inputs)

    def read_table(self) -> pd.DataFrame:
        log.info("Reading %s", self.data.name)
        return self.data.read_table()

    def fit_table(self, table: pd.DataFrame) -> Result:
        parts = assemble_from_options(self.options)
        prepared, options = self._prepare_table(table, parts)
        # The features hold the numbers, and the rows are read again when they are written.
        del table
        if "policy" not in self._requests:  # a policy reads columns
            groups = prepared.table.columns.intersection([prepared.problem.groups_label])
            prepared = evolve(prepared, table=prepared.table[groups])
        pa.default_memory_pool().release_unused()
        return fit_with_options(prepared, parts, options)

    def refit(self, result: Result, answers: Mapping[str, Sequence[Hashable]]) -> Result:
        """Fit again with `answers` added to --pre and --post, and with the language model's reply from `result`."""
        declared = {flag: (*self.flags[flag], *map(str, labels)) for flag, labels in answers.items()}
        self.flags = {**self.flags, **declared}
        self.options = {**self.options, "language_model": result.options["language_model"]}
        return self.fit()

    def format_prompts(self) -> str:
        from htefs_plugins.timing.sources.language_model.options import format_prompts

        prepared, options = self._prepare_table(self.read_table(), assemble_from_options(self.options))
        return format_prompts(prepared.problem, options)

    def format_plan(self, result: Result, further_flags: Mapping[str, Any] | None = None) -> str:
        from htefs_plugins.plans.writing import format_plan

        assert self._dataset is not None
        flags = {name: value for name, value in self.plan_flags.items() if name not in result.options}
        flags |= further_flags or {}
        return format_plan(result, self._dataset, {name: value for name, value in flags.items() if is_flag_set(value)})

    def _list_output_paths(self) -> list[Path]:
        if self.out:
            return StagedDirectory(self.out, FILES).list_replaceable_paths()
        return [self.flags["plan_path"]] if "plan_path" in self.flags else []

    def _prepare_table(self, table: pd.DataFrame, parts: Parts) -> tuple[Prepared, dict[str, Any]]:
        """Encode the table, and complete the options that name its columns."""
        flags, plan = {**self.flags, "outcome": self.flags["outcome"][0]}, self.flags["plan"]
        flags = _add_plan_columns(flags, plan, table) if plan else flags
        table = restore_category_spellings(table.copy(deep=False), self.data, flags["categorical"])
        features, vectors, known = pick_columns(table, flags, self.vector_flags)
        known["descriptions"] = _read_descriptions(flags["codebook"], table.columns) if flags["codebook"] else None
        if plan:
            plan.verify_checksum(table, vectors)
            named = {label for flag in (*DECLARATIONS, "by") for label in known[flag]}
            features = features.drop(columns=plan.find_excluded_columns(one for one in features if one not in named))
        if by := known.pop("by"):
            self._requests["subgroups"] = {"by": by}
        if self._list_output_paths():
            vector_labels = [vector.name for vector in vectors.values() if isinstance(vector, pd.Series)]
            ignored = table.columns.difference([*features.columns, *vector_labels], sort=False)
            self._dataset = DatasetRecord.from_table(features, vectors, ignored)
        options = dict(self.options)
        for name, value in known.items():
            options[name] = value if name in DECLARATIONS else _override_option(options.get(name), value)
        return prepare_table(features, options=options, parts=parts, **vectors), options

    def run_analyses(self, result: Result) -> list[Section]:
        requests = self._requests.copy()
        if self.flags["lower_is_better"] and len(result.comparisons) > 1:
            requests["arms"] = {"lower_is_better": True}
        return analyse_all(result, requests)

    def write_outputs(
        self, result: Result, as_json: bool = False, preamble: str = ""
    ) -> tuple[str, list[bytes] | None]:
        """Write the output directory. Return the text to print, and the predictions as CSV if no file takes them."""
        sections, totals, blocks, predictions, written = self.run_analyses(result), None, None, None, []
        job = create_prediction_job(result, sections) if self.new else None
        if self.out:
            with StagedDirectory(self.out, FILES) as directory:
                totals = self.stage_files(directory, result, sections)
            written = list(dict.fromkeys("".join(name.partition("/")[:2]) for name in directory.written_names))
        elif job and self.new:
            totals = PredictionTotals()
            chunks = self._read_chunks(self.new)
            scored = accumulate_totals(map_on_threads(job.compute_columns if as_json else job, chunks), totals)
            if as_json:
                predictions = [row for columns in scored for row in pa.table(columns).to_pylist()]
            else:
                blocks = list(scored)
        remarks = list(totals.format_sentences(job.monitors)) if totals and job and job.monitors else []
        if as_json:
            for remark in remarks:
                log.warning(remark)
            return reports.format_record(result, sections, predictions), None
        if written:
            remarks.append(f"Wrote {wording.names(written, len(written))} in {self.out}")
        before, after = reports.wrap_text(preamble), "\n".join(map(reports.wrap_text, remarks))
        max_line_count = reports.MAX_LINE_COUNT - sum(text.count("\n") + 2 for text in (before, after) if text)
        summary = reports.format_summary(result, sections, self.flags["verbose"], max_line_count)
        return "\n\n".join(filter(None, [before, summary, after])), blocks

    def stage_files(
        self, directory: StagedDirectory, result: Result, sections: Sequence[Section], prefix: str = ""
    ) -> PredictionTotals | None:
        """Write this fit's files, with `prefix` before their names. Return the totals of the new rows."""
        new_rows = self._read_chunks(self.new) if self.new else None
        suffix = "parquet" if self.flags["parquet"] else "csv"
        totals = stage_fit_files(
            lambda name: directory.stage_file(prefix + name),
            result,
            sections,
            self.data.read_pieces(),
            new_rows,
            suffix,
        )
        stage_plan(directory, f"{prefix}plan.toml", self.format_plan(result))
        return totals

    def _read_chunks(self, path: Path) -> Iterator[Piece]:
        return read_pieces(path, None, split_names(self.flags["unlabelled"]))


def _add_plan_columns(flags: Mapping[str, Any], plan: Plan, table: pd.DataFrame) -> dict[str, Any]:
    """The flags with the plan's declarations, for the columns on which the command line has none."""
    labels = list(table.columns)
    plan.require_columns(labels)

    def match_flag(flag: str) -> set[str]:
        return set(map(str, match_columns(split_names(flags[flag], labels), labels, f" (--{flag})")))

    available = (match_flag("only") or set(map(str, labels))).difference(*map(match_flag, (*DECLARATIONS, "ignore")))
    added = {flag: [name for name in plan.get_columns(flag) if name in available] for flag in DECLARATIONS}
    added["categorical"] = [str(label) for label in labels if str(label) in plan.data.categorical]
    return {**flags, **{flag: (*flags[flag], *names) for flag, names in added.items()}}


def _override_option(plan_value: Any, flag_value: Any) -> Any:
    """A flag replaces the plan's value if it was given. Mappings by column are merged."""
    if isinstance(plan_value, Mapping) and isinstance(flag_value, Mapping):
        return {**plan_value, **flag_value}
    return flag_value if is_flag_set(flag_value) else plan_value


def is_flag_set(flag_value: Any) -> bool:
    """False for what click gives for an absent flag. The number 0 is a value."""
    return flag_value is not False and flag_value not in (None, (), [], {})


def _read_descriptions(path: Path, labels: Iterable[Hashable]) -> dict[Hashable, str]:
    codebook = {normalize_label(name): text for name, text in read_codebook(path).items()}
    if matched := {label: codebook[normalize_label(label)] for label in labels if normalize_label(label) in codebook}:
        return matched
    raise InputError(f"The codebook {path.name} describes none of the table's columns. Is it that of another file?")
