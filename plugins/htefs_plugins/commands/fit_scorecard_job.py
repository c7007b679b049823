"""`htefs fit` with several outcomes, or with a ratio."""

import re
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

from attrs import define, field

from htefs_core import wording
from htefs_core.data.result import Result
from htefs_core.errors import InputError
from htefs_core.pipeline.analyses import Section
from htefs_plugins import reports
from htefs_plugins.outcomes.metrics import list_outcome_labels, parse_metrics
from htefs_plugins.outcomes.scorecard import SINGLE_OUTCOME_ARGUMENTS, Scorecard, fit_scorecard
from htefs_plugins.plans.reading import Data
from htefs_plugins.reports.paper import stage_table_files
from htefs_plugins.reports.scorecard import describe_scorecard, tabulate_scorecard
from htefs_plugins.reports.staging import StagedDirectory

from .columns import split_names
from .fit_job import DECLARATIONS, FitJob, is_flag_set
from .output_directory import FILES, stage_plan

SINGLE_OUTCOME_FLAGS = (*SINGLE_OUTCOME_ARGUMENTS, "cost", "budget", "spend", "predict")
MAX_DIRECTORY_NAME_LENGTH = 40


@define(eq=False)
class ScorecardJob(FitJob):
    """The table is read once. If its only outcome is a column with a slash in its name, this is a plain `FitJob`."""

    _scorecard: Scorecard | None = field(default=None, init=False)
    _jobs: dict[Hashable, FitJob] = field(factory=dict, init=False)
    _first_fit: tuple[FitJob, Result] | None = field(default=None, init=False)

    def fit(self) -> Result:
        """Return the first outcome's first fit, whose questions and plan stand for all."""
        self.validate_flags()
        table = self.read_table()
        metrics = parse_metrics(self.flags["outcome"], table.columns, " (--outcome)")
        if len(labels := list_outcome_labels(metrics)) == 1:
            return self.fit_table(table)
        self._reject_conflicting_flags(labels)
        self._first_fit = None

        def fit_outcome(label: Hashable, post: Sequence[Hashable]) -> Result:
            job = self._jobs[label] = self._create_outcome_job(label, labels, post)
            job.validate_flags()
            result = job.fit_table(table)
            self._first_fit = self._first_fit or (job, result)
            return result

        self._scorecard = fit_scorecard(metrics, fit_outcome)
        assert self._first_fit
        return self._first_fit[1]

    def format_prompts(self) -> str:
        labels = list_outcome_labels(parse_metrics(self.flags["outcome"], self.read_table().columns, " (--outcome)"))
        return self._create_outcome_job(labels[0], labels, []).format_prompts()

    def format_plan(self, result: Result, further_flags: Mapping[str, Any] | None = None) -> str:
        if self._first_fit is None:
            return super().format_plan(result, further_flags)
        return self._first_fit[0].format_plan(result, {name: self.flags[name] for name in ("outcome", "missing")})

    def _create_outcome_job(self, label: Hashable, labels: Sequence[Hashable], post: Sequence[Hashable]) -> FitJob:
        """The job that fits `label` without the other `labels`, with the columns `post` declared post-treatment."""
        others = [other for other in labels if other != label]
        flags = {**self.flags, "outcome": (label,)}
        flags |= {"post": (*flags["post"], *post), "ignore": (*flags["ignore"], *others)}
        # A plan's codes and checksum are those of the first outcome's fit.
        missing = {name: codes for name, codes in (self.options.get("missing") or {}).items() if name not in others}
        options = {**self.options, "missing": missing or None}
        if self._first_fit:
            options["language_model"] = self._first_fit[1].options["language_model"]  # It holds the reply.
        if self._first_fit and (plan := flags["plan"]):
            flags["plan"] = plan.model_copy(update={"data": Data(categorical=plan.data.categorical)})
        return FitJob(self.data, flags, options, self.vector_flags, self.plan_flags, self.out)

    def write_outputs(
        self, result: Result, as_json: bool = False, preamble: str = ""
    ) -> tuple[str, list[bytes] | None]:
        if (scorecard := self._scorecard) is None:
            return super().write_outputs(result, as_json, preamble)
        sections = {label: self._jobs[label].run_analyses(fit) for label, fit in scorecard.results.items()}
        remarks = [self._write_directory(scorecard, sections, self.format_plan(result))] if self.out else []
        if as_json:
            return reports.format_scorecard_json(scorecard, sections), None
        max_line_count = reports.MAX_LINE_COUNT - sum(remark.count("\n") + 2 for remark in remarks)
        text = reports.format_scorecard(scorecard, sections, self.flags["verbose"], max_line_count)
        return "\n\n".join([text, *remarks]), None

    def _reject_conflicting_flags(self, labels: Sequence[Hashable]) -> None:
        for name in SINGLE_OUTCOME_FLAGS:
            if is_flag_set(self.flags.get(name)):
                raise InputError(f"--{name} applies to a single outcome column. Fit that outcome on its own.")
        for name in (*DECLARATIONS, "by"):
            for label in set(split_names(self.flags[name], labels)).intersection(labels):
                raise InputError(f"The column {label!r} is given to both --outcome and --{name}. It can only be one.")

    def _write_directory(self, scorecard: Scorecard, sections: dict[Hashable, list[Section]], plan_text: str) -> str:
        """Return the remark that names the files."""
        assert self.out
        names = {label: _name_directory(index, label) for index, label in enumerate(scorecard.results, 1)}
        with StagedDirectory(self.out, FILES) as directory:
            reports.write_scorecard_page(scorecard, sections, names, directory.stage_file("scorecard.html"))
            record = reports.format_scorecard_json(scorecard, sections)
            directory.stage_file("scorecard.json").write_text(record + "\n", "utf-8")
            cells, caption = tabulate_scorecard(scorecard, with_lift_interval=True), describe_scorecard(scorecard)
            stage_table_files("scorecard", scorecard.table, cells, caption, directory.stage_file)
            stage_plan(directory, "plan.toml", plan_text)
            for label, result in scorecard.results.items():
                self._jobs[label].stage_files(directory, result, sections[label], f"{names[label]}/")
        directories = wording.names((f"{name}/" for name in names.values()), 3)
        return reports.wrap_text(f"Wrote scorecard.*, plan.toml, {directories} in {self.out}")


def _name_directory(index: int, label: Hashable) -> str:
    """Such as `outcome-1-spend`. The index keeps apart names that differ only in case or punctuation."""
    name = re.sub(r"\W+", "_", str(label), flags=re.ASCII).strip("_")[:MAX_DIRECTORY_NAME_LENGTH]
    return f"outcome-{index}-{name}".removesuffix("-")
