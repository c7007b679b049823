"""The checks of the kinds that serve a fit or a study from the side: encoding, intervals, new rows and ranks."""

import pickle
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from attrs import evolve

from ..data.problem import Problem
from ..data.selection import Reading, Selection
from ..model.archive import read_archive, write_archive
from ..pipeline.assembly import assemble_parts
from ..pipeline.estimation import fit_estimate
from ..plugin_api.featurizer import Featurizer
from ..plugin_api.inference import Inference
from ..plugin_api.monitor import Monitor
from ..plugin_api.significance import Significance
from ..services import prepare
from .case import Case, easy_case
from .contract_checks import Answers, require_true
from .spelling import require_correct_spelling


def check_featurizer(plugin: Featurizer, case: Case) -> Answers:
    table, rows = case.table, np.arange(case.problem.n_rows)
    table["confounder"] = np.rint(20 * table["confounder"] + 50)
    table["noise"] = table["noise"].mask(rows % 10 == 0)
    table["shop"] = [f"shop {number}" for number in rows % 60]
    problem = prepare(table, "outcome", "treatment", featurizer=plugin).problem
    by_label = {str(column.label): node for node, column in problem.columns.items()}
    is_measured = problem.kind(by_label["confounder"]) == "continuous"
    require_true(is_measured, "It took 'confounder' for codes, but the outcome is a straight line in it.")
    return {f"features of {label}": problem.matrix([node]) for label, node in by_label.items()}


def check_inference(plugin: Inference, case: Case) -> Answers:
    before, mediator = list(case.before_treatment().problem.columns), case.node("mediator")
    selection = Selection(before, case.nodes(["modifier"]), readings=(Reading([mediator], [*before, mediator]),))
    estimate = fit_estimate(case.problem, selection, evolve(assemble_parts("all-columns"), inference=plugin))
    require_correct_spelling(estimate.intervals)
    features, (other,) = case.problem.matrix(selection.kept), estimate.others
    low, high = estimate.own_average_interval(0.001)
    truth = case.effects.mean()
    require_true(
        low < truth < high < low + 2, f"The average effect is {truth:.2f}, but it gave {low:.2f} to {high:.2f}."
    )
    ends = np.array(estimate.interval(features, 0.001))
    theirs = case.problem.map_rows(other.predict, other.fit.selection.kept)
    for what, effects in (("true effect", case.effects), ("effect under the fit's other reading", theirs)):
        share = np.mean((ends[0] <= effects) & (effects <= ends[1]))
        require_true(share > 0.8, f"Only {share:.0%} of the rows' intervals hold their {what}.")
    stored = pickle.loads(pickle.dumps(estimate.detached()))
    require_true(np.allclose(stored.interval(features, 0.001), ends), "Its intervals change when the model is saved.")
    return {"averages": np.array([estimate.average, low, high]), "intervals": ends}


def check_monitor(plugin: Monitor, case: Case) -> Answers:
    _, few = _round_trip_profile(plugin, case.problem.take(np.arange(300)))
    profile, size = _round_trip_profile(plugin, case.problem)
    require_true(size < 2 * few, "Its profile grows with the rows, but a model file must give none of them away.")
    new = easy_case(seed=case.problem.seed + 1).table
    alike = new[[column.label for column in case.problem.columns.values()]].to_numpy()
    sums = plugin.sums(profile, alike)
    in_chunks = plugin.sums(profile, alike[:100]) + plugin.sums(profile, alike[100:])
    require_true(np.allclose(sums, in_chunks), "The sums of two chunks do not add up to those of all their rows.")
    false_alarms = plugin.warnings(profile, sums)
    require_true(not false_alarms, f"Of new rows that are drawn as the fitted ones were, it says {false_alarms}.")
    result = plugin.warnings(profile, plugin.sums(profile, alike + 100))
    require_true(result, "It has no warning for rows that lie 100 standard deviations away.")
    return {"numbers of warnings": len(result)}


def _round_trip_profile(plugin: Monitor, problem: Problem) -> tuple[Mapping[str, Any], int]:
    """As a model file gives it back, and its bytes there."""
    with tempfile.TemporaryDirectory() as directory:
        write_archive(path := Path(directory, "profile"), plugin.profile(problem, list(problem.columns)))
        return read_archive(path), path.stat().st_size


def check_significance(plugin: Significance, case: Case) -> Answers:
    result = plugin.compare(np.tile([[1.0, 2, 3], [2, 1, 3]], (20, 1)))
    require_true(not result.differ[0, 1], "It tells apart two methods that each win on half of the tables.")
    require_true(
        result.differ[:2, 2].all(), "It cannot tell the others from a method that is last on all of 40 tables."
    )
    return {"differences": result.differ.tolist()}
