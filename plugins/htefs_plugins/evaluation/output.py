"""An evaluation as text, and as files."""

from collections.abc import Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import pyarrow as pa

from htefs_core import drawing, wording
from htefs_core.files import replace_atomically
from htefs_plugins.shared.decisions.ranking import draw_calibration, draw_qini_curve
from htefs_plugins.tables.writers.formats import encode_csv, write_csv

from .measures import Evaluation

if TYPE_CHECKING:
    from matplotlib.figure import Figure

FILES = TABLE_FILE, CALIBRATION_FILE, QINI_FILE = "evaluation.csv", "calibration.png", "qini.png"
MAX_BIN_COUNT, MIN_BIN_ROW_COUNT = 10, 400
PANEL_SIZE = 5.5, 3.8
TITLES = {
    "ate": "Average effect",
    "calibration_slope": "Calibration slope",
    "rate": "RATE (AUTOC)",
    "policy_gain": "Policy gain per row",
}


def format_evaluation(evaluation: Evaluation) -> str:
    result = evaluation.result
    rows = [("", "Estimate", "95% interval", ""), *_iterate_lines(evaluation)]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    lines = [f"The effect on {wording.quantity(result)} in the new rows, with no refit.", wording.sample(result), ""]
    lines += [f"{a:<{widths[0]}}  {b:>{widths[1]}}  {c:<{widths[2]}}  {d}".rstrip() for a, b, c, d in rows]
    adjusted = wording.names(result.features, quote="`") or "no column"
    lines += ["", f"The estimates adjust for {adjusted}."]
    if evaluation.fallback_count:
        lines.append(f"A value that the fit never saw is in {wording.count(evaluation.fallback_count, 'row')}.")
    return "\n".join(map(wording.printable, lines))


def write_evaluation(evaluation: Evaluation, output_directory: Path) -> None:
    """No file is replaced until all are written."""
    table = evaluation.build_table().reset_index()
    block = pa.Table.from_pandas(table.astype({"arm": "str"} if "arm" in table else {}), preserve_index=False)
    with ExitStack() as stack:
        paths = {name: stack.enter_context(replace_atomically(output_directory / name)) for name in FILES}
        write_csv([encode_csv(block, with_header=True)], paths[TABLE_FILE])
        for name in (CALIBRATION_FILE, QINI_FILE):
            _build_figure(evaluation, name).savefig(paths[name], dpi=150)


def _iterate_lines(evaluation: Evaluation) -> Iterator[tuple[str, str, str, str]]:
    """Each measure's title, estimate, interval and interpretation."""
    result, table = evaluation.result, evaluation.build_table().reset_index()
    rankings = dict(zip(result.prepared.arms[1:], evaluation.rankings, strict=True))
    for row in table.to_dict("records"):
        measure, low, high, arm = row["measure"], row["low"], row["high"], row.get("arm", result.prepared.treated)
        if measure == "ate":
            predicted = evaluation.sign * rankings[arm].predicted_average
            comment = f"the model predicts {wording.effect(result, predicted)}"
        elif measure == "policy_gain" and evaluation.arm_shares is not None:
            comment = f"over treating nobody; it treats {wording.percent(evaluation.arm_shares.sum())}"
        elif measure == "policy_gain":
            comment = "the new rows lack its doses" if np.isnan(row["estimate"]) else "over the doses received"
        elif np.isnan(rankings[arm].calibration_slope.value):
            comment = "the model predicts one effect for all rows"
        elif measure == "rate":
            comment = f"the ranking {'beats' if low > 0 else 'does not clearly beat'} chance"
        else:
            comment = f"predicted differences are too {'large' if high < 1 else 'small'}"
            comment = "1 means differences of the right size" if low <= 1 <= high else comment
        title = TITLES[measure] + (f", {arm}" if len(rankings) > 1 and measure != "policy_gain" else "")
        if np.isnan(row["estimate"]):
            yield title, "none", "", comment
            continue
        format_number = (
            partial(wording.number, scale=1) if measure == "calibration_slope" else partial(wording.effect, result)
        )
        yield title, format_number(row["estimate"]), f"{format_number(low)} to {format_number(high)}", comment


def _build_figure(evaluation: Evaluation, name: str) -> Figure:
    """A panel for each arm."""
    from matplotlib.figure import Figure

    result, count = evaluation.result, len(evaluation.rankings)
    figure = Figure((PANEL_SIZE[0], PANEL_SIZE[1] * count), layout="constrained")
    axes = figure.subplots(count, squeeze=False)[:, 0]
    for ax, ranked, arm in zip(axes, evaluation.rankings, result.prepared.arms[1:], strict=True):
        if name == QINI_FILE:
            draw_qini_curve(ranked, ax)
        else:
            bins = ranked.tabulate_calibration(
                int(np.clip(len(ranked.predicted) / MIN_BIN_ROW_COUNT, 3, MAX_BIN_COUNT))
            )
            draw_calibration(evaluation.sign * bins, ax)
        if count > 1:
            ax.set_title(drawing.short(arm), loc="left")
        ax.spines[["top", "right"]].set_visible(False)
        drawing.as_plain_text(ax)
    return figure
