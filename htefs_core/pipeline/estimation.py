"""From a prepared table to a Result: the designs, the stages, and then the estimator."""

import logging
from collections.abc import Mapping, Sequence
from functools import cache
from itertools import zip_longest
from typing import Any

from attrs import evolve

from ..data.estimate import Estimate
from ..data.prepared import Prepared
from ..data.problem import Problem
from ..data.result import Result
from ..data.selection import Selection
from ..errors import PluginError
from ..plugin_api.declarations import get_declarations
from ..plugin_api.design import Design, Recast
from ..plugin_api.inference import Average, Fit, adopt_nuisance_models
from ..plugin_api.parts import Parts, get_offers
from ..plugin_api.registry import Entry, list_entries
from ..plugin_api.validation import wrap_plugin
from .assembly import select_dose_estimator

log = logging.getLogger("htefs")


def fit_prepared(prepared: Prepared, parts: Parts, options: Mapping[str, Any] | None = None) -> Result:
    """Choose the columns, and estimate the effect of each arm against the control."""
    options = options or {}
    designs, steps = _build_designs(tuple(list_entries("design"))), []
    if "dose" in prepared.problem.states:
        designs = [design for design in designs if "dose" in get_offers("design", design)]
        parts = select_dose_estimator(parts)
    _check_declarations(prepared.problem, designs)
    for design in designs:
        if step := design.recast(prepared.problem, parts):
            prepared = _apply_recast(prepared, step)
            steps.append(step)
    parts.check(prepared.problem)

    arms = range(1, len(prepared.arms))
    selection = merge_selections([parts.select(prepared.problem.comparison(arm)) for arm in arms])
    if prepared.problem.artefacts:
        prepared = evolve(prepared, problem=evolve(prepared.problem, artefacts={}))
    prepared = evolve(prepared, problem=adopt_nuisance_models(prepared.problem, parts.estimator))
    for then in [step.then for step in steps if step.then]:
        steps.append(then(prepared.problem, selection))
        prepared, selection = _apply_recast(prepared, steps[-1]), steps[-1].selection or selection
    averages = next((step.averages for step in steps if step.averages), [None] * len(arms))
    estimates = tuple(
        fit_estimate(prepared.problem.comparison(arm), selection, parts, options.get("n_jobs"), average)
        for arm, average in zip(arms, averages, strict=True)
    )
    return Result(prepared, selection, estimates, options)


def fit_estimate(
    problem: Problem, selection: Selection, parts: Parts, n_jobs: int | None = None, designed: Average | None = None
) -> Estimate:
    """Fit the estimator on one arm and the control."""
    log.info("Estimating the effect: %s", parts.entry("estimator").name)
    effects = parts.estimator.fit(problem, selection)
    return Estimate(Fit(problem, selection, parts.estimator, effects, designed, n_jobs), parts)


@cache
def _build_designs(listed: tuple[Entry, ...]) -> list[Design]:
    designs = [wrap_plugin(entry, entry.build({})) for entry in listed]
    return sorted(designs, key=lambda design: get_declarations(design).order)


def _check_declarations(problem: Problem, designs: Sequence[Design]) -> None:
    declared = {name: name in problem.states for name in ("event", "entry", "assigned")}
    declared["population"] = problem.population != "all"
    declared["after"] = problem.options.get("after") is not None
    for name, is_given in declared.items():
        if is_given and not any(name in get_offers("design", design) for design in designs):
            raise PluginError(
                f"No design that is installed supports `{name}`{' with a dose' * ('dose' in problem.states)}."
            )


def _apply_recast(prepared: Prepared, step: Recast) -> Prepared:
    problem = step.problem
    if step.extend_encoder:
        derived = [column.label for node, column in problem.columns.items() if node not in prepared.problem.columns]
        prepared = evolve(prepared, encoder=step.extend_encoder(prepared.encoder), labels=prepared.labels + derived)
    return evolve(
        prepared,
        problem=problem.restrict(problem.columns.keys() - step.unusable.keys()),
        unusable=prepared.unusable | {problem.label(node): reason for node, reason in step.unusable.items()},
        rows=prepared.rows if step.rows is None else prepared.rows[step.rows],
        notes=(*prepared.notes, *step.notes),
        quantity=step.quantity or prepared.quantity,
        population="; ".join(filter(None, dict.fromkeys((prepared.population, step.population)))) or None,
        facts={**prepared.facts, **step.facts},
    )


def merge_selections(selections: Sequence[Selection]) -> Selection:
    """One verdict per column: it is kept if any arm needs it, unless it follows the treatment in any."""
    if len(selections) == 1:
        return selections[0]
    post_treatment = {node: selection.verdicts[node] for selection in selections for node in selection.dropped_as_later}
    adjusters = {node for selection in selections for node in selection.adjusters} - post_treatment.keys()
    verdicts = {node: verdict for selection in selections for node, verdict in selection.verdicts.items()}
    verdicts |= {
        node: selection.verdicts[node]
        for selection in selections
        for node in selection.kept
        if node in selection.verdicts
    }
    readings = {reading.columns: reading for selection in selections for reading in selection.carried_over(adjusters)}
    by_rank = zip_longest(*(selection.questions for selection in selections))
    return Selection(
        adjusters,
        {node for selection in selections for node in selection.modifiers} - post_treatment.keys(),
        readings=tuple(readings.values()),
        verdicts=verdicts | post_treatment,
        notes=tuple(dict.fromkeys(note for selection in selections for note in selection.notes)),
        bundled=set.intersection(*(set(selection.bundled) for selection in selections)),
        p_post={node: max(selection.p_post.get(node, 0) for selection in selections) for node in selections[0].p_post},
        questions=tuple(dict.fromkeys(node for rank in by_rank for node in rank if node is not None)),
        families=selections[0].families,
        log_odds_by_source=selections[0].log_odds_by_source,
    )
