"""The fixed parts of a paper, each as a `Finding`. They are computed for the report and its files, never by a fit."""

import logging

from htefs_core import Finding, NotApplicable, Result
from htefs_core.errors import describe_error

from .estimates import build_estimate_table
from .flow import build_row_flow
from .methods import build_methods_paragraph
from .table_one import build_table_one

BUILDERS = {
    "methods": build_methods_paragraph,
    "flow": build_row_flow,
    "table1": build_table_one,
    "estimates": build_estimate_table,
}

log = logging.getLogger("htefs")


def build_paper_parts(result: Result) -> dict[str, Finding]:
    """The parts that apply to `result`, by the stem of their files' names."""

    def build_parts() -> tuple[Result, dict[str, Finding]]:
        parts = {}
        for name, build in BUILDERS.items():
            try:
                parts[name] = build(result)
            except NotApplicable:
                continue
            except Exception as error:  # As with an analysis, a failure must not cost the report.
                log.warning("The paper's part %r was left out: %s", name, describe_error(error))
        return result, parts

    # The entry keeps the result alive, so that no other can take its id.
    return result.problem.memo(("paper parts", id(result)), build_parts)[1]
