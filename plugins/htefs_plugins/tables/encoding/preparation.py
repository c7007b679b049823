"""From the user's table to a Problem."""

from collections.abc import Hashable, Iterable, Mapping
from itertools import compress
from numbers import Integral, Real
from typing import Any, get_args

import numpy as np
import pandas as pd
from attrs import evolve

from htefs_core.data.prepared import Dropouts, Prepared
from htefs_core.data.problem import FIRST_COLUMN, Population, Problem
from htefs_core.errors import InputError, suggest_choices
from htefs_core.plugin_api.featurizer import Featurizer
from htefs_core.plugin_api.hookspecs import DEFAULTS
from htefs_core.plugin_api.validation import guarded
from htefs_plugins.shared.nuisance.known_propensities import attach_known_propensities, broadcast_propensities

from ..frames import convert_to_frame, is_outcome_label, pair_with_rows
from ..limits import check_shape
from .blank_outcomes import check_blank_outcomes
from .column_plan import ColumnPlan
from .columns import plan_column, plan_confounding_identifiers
from .declarations import resolve_declared_timing, validate_descriptions
from .design_columns import VECTOR_READERS, check_event_name, collect_identifiers
from .encoder import Encoder
from .features import encode_columns, encode_dropouts, list_encoding_notes, map_columns
from .missing_values import apply_missing_values
from .study_columns import Study, read_study

POPULATIONS = get_args(Population.__value__)


def prepare(
    table: Any,
    outcome: Any,
    treatment: Any,
    *,
    weights: Any = None,
    groups: Any = None,
    event: Any = None,
    assigned: Any = None,
    counts: Any = None,
    population: Any = "all",
    horizon: Any = None,
    pre: Iterable[Hashable] = (),
    post: Iterable[Hashable] = (),
    adjust: Iterable[Hashable] = (),
    descriptions: Mapping[Hashable, str] | None = None,
    randomized: bool = False,
    control: Any = None,
    treated: Any = None,
    seed: Any = 0,
    featurizer: Any = None,
    options: Mapping[str, Any] | None = None,
    **further_vectors: Any,
) -> Prepared:
    """Check and encode a study. Whatever cannot be used is either left out with a reason, or refused.

    `options` become `Problem.options`. `further_vectors` are other per-row arguments of `fit`, such as `entry`.
    """
    if unknown := further_vectors.keys() - VECTOR_READERS.keys() - broadcast_propensities(further_vectors, 0).keys():
        raise TypeError(f"prepare() got an unexpected keyword argument {min(unknown)!r}")
    if not isinstance(randomized, bool | np.bool_):
        raise InputError(f"randomized must be True or False, but it is {randomized!r}.")
    if str(population) not in POPULATIONS:
        raise InputError(f"There is no population called {population!r}. {suggest_choices(population, POPULATIONS)}")
    if horizon is not None and (
        isinstance(horizon, bool) or not isinstance(horizon, Real) or not 0 < float(horizon) < np.inf
    ):
        raise InputError(f"The horizon must be a positive number, in the outcome's units, but it is {horizon!r}.")
    frame = convert_to_frame(table)
    check_shape(*frame.shape)
    if not len(frame):
        raise InputError("The table has no rows.")
    pre_labels, post_labels, adjusted_labels = resolve_declared_timing(pre, post, adjust, dict.fromkeys(frame))
    is_label = is_outcome_label(event, frame.columns)
    design = {
        "weight": weights,
        "group": groups,
        "event": None if is_label else event,
        "offer": assigned,
        "count": counts,
        **further_vectors,
        **broadcast_propensities(further_vectors, len(frame)),
    }
    given = {role: values for role, values in design.items() if values is not None}
    vectors = pair_with_rows(table, frame, {"outcome": outcome, "treatment": treatment, **given})
    options = options or {}
    was_blank = vectors["outcome"].isna().to_numpy()
    frame, vectors = apply_missing_values(frame, vectors, options.get("missing"))
    series = dict(frame.items())
    if "event" in vectors and options.get("event_value") is None:
        check_event_name(vectors["event"], frame)
    is_declared_missing = vectors["outcome"].isna().to_numpy() & ~was_blank
    study = read_study(vectors, control, treated, options, event if is_label else None, is_declared_missing)
    if study.dropouts and options.get("blank_outcome") is None:
        _check_dropouts(series, vectors["outcome"].name, study, study.dropouts)
    described = [*series, vectors["outcome"].name, vectors["treatment"].name]
    column_descriptions = {**frame.attrs.get("descriptions", {}), **validate_descriptions(descriptions, described)}

    guarded_featurizer = guarded("featurizer", DEFAULTS["featurizer"] if featurizer is None else featurizer)
    positions, seed = {label: position for position, label in enumerate(series)}, _resolve_seed(seed)

    def build_problem() -> Problem:
        # Nodes are numbered by what the columns hold, so that no plugin can depend on their position in the table.
        order = sorted(plans, key=lambda label: (-round(plans[label].relevance, 8), str(label)))
        labels = dict(enumerate(order, FIRST_COLUMN))
        features, columns = encode_columns(series, plans, labels, study)
        return Problem(
            features,
            {
                node: evolve(
                    column, description=column_descriptions.get(column.label, ""), place=positions[column.label]
                )
                for node, column in columns.items()
            },
            study.treatment,
            study.outcome,
            study.weights,
            study.groups,
            pre=frozenset(node for node, label in labels.items() if label in pre_labels),
            post=frozenset(node for node, label in labels.items() if label in post_labels),
            randomized=bool(randomized),
            seed=seed,
            treatment_label=vectors["treatment"].name,
            outcome_label=vectors["outcome"].name,
            treatment_description=column_descriptions.get(vectors["treatment"].name, ""),
            outcome_description=column_descriptions.get(vectors["outcome"].name, ""),
            adjust=frozenset(node for node, label in labels.items() if label in adjusted_labels),
            arms=study.arms,
            population=population,
            options={**options, "horizon": horizon, "expansion_factor": study.expansion_factor},
            states=dict(study.vectors.items()),
            groups_label=vectors["group"].name if "group" in vectors else "group",
        )

    plans_or_reasons = map_columns(
        lambda label: _plan_or_exclude(series[label], vectors, study, guarded_featurizer, label in pre_labels),
        series,
        len(frame),
    )
    decisions = dict(zip(series, plans_or_reasons, strict=True))
    decisions |= plan_confounding_identifiers(decisions, series, study, guarded_featurizer)
    plans = {label: plan for label, plan in decisions.items() if isinstance(plan, ColumnPlan)}
    problem = build_problem()
    if recoded := _replan_coded_columns(problem, plans, series, study, guarded_featurizer):
        plans |= recoded
        del problem  # so that a long table's features are not held twice
        problem = build_problem()
    labels = {node: column.label for node, column in problem.columns.items()}
    encoder = Encoder(labels, {node: plans[label].codec for node, label in labels.items()}, list(series))
    unusable = {label: reason for label, reason in decisions.items() if isinstance(reason, str)}
    pooled = [column.label for column in problem.columns.values() if column.pooled]
    roles = {vector.name for vector in vectors.values()}
    candidates = [series[label] for label in (*pooled, *unusable) if label not in roles]
    problem = problem.with_state(collect_identifiers(candidates, vectors.get("group"), study.rows))
    if study.dropouts:
        problem = problem.with_state(Dropouts(encode_dropouts(problem, study.dropouts, encoder, frame)))
    problem = attach_known_propensities(problem, vectors, study.rows, study.arm_values)
    return Prepared(
        problem=problem,
        encoder=encoder,
        labels=list(series),
        unusable=unusable,
        arms=study.arm_values,
        rows=study.rows,
        table=frame,
        notes=(*frame.attrs.get("notes", {}).values(), *study.notes, *list_encoding_notes(plans)),
        event=study.event,
        facts={"row flow": study.row_flow},
    )


def _check_dropouts(
    series: Mapping[Hashable, pd.Series], outcome_label: Hashable, study: Study, dropouts: Study
) -> None:
    columns = {label: column for label, column in series.items() if label != outcome_label}
    rows, treatment = np.r_[study.rows, dropouts.rows], np.r_[study.treatment, dropouts.treatment]
    check_blank_outcomes(columns, outcome_label, rows, np.arange(len(rows)) >= len(study.rows), treatment)


def _resolve_seed(seed: Any) -> int:
    """As in scikit-learn, None means a fresh seed, and a generator gives the next one."""
    if seed is None or isinstance(seed, np.random.Generator | np.random.RandomState):
        return int(np.random.default_rng(seed).integers(2**31))
    if isinstance(seed, bool) or not isinstance(seed, Integral) or not 0 <= int(seed) < 2**32:
        raise InputError(f"The seed (random_state) must be a whole number from 0 to {2**32 - 1}, but it is {seed!r}.")
    return int(seed)


def _plan_or_exclude(
    column: pd.Series, vectors: Mapping[str, pd.Series], study: Study, featurizer: Featurizer, is_pre: bool
) -> ColumnPlan | str:
    """A plan for a column, or the reason to leave it out. The table may still hold the outcome or the like."""
    for role, vector in vectors.items():
        # The stages know a copy of the treatment or of the outcome, but not one of the groups or the counts.
        is_namesake = column.name == vector.name or role in ("group", "count")
        if not is_namesake or not column.array.equals(vector.array):
            continue
        if role == "group" and is_pre:
            return plan_column(column, study, featurizer, is_pre, is_category=True)
        if role != "weight" or not is_pre:
            return "the identifier of the groups" if role == "group" else f"the {role} itself"
    return plan_column(column, study, featurizer, is_pre)


def _replan_coded_columns(
    problem: Problem,
    plans: Mapping[Hashable, ColumnPlan],
    series: Mapping[Hashable, pd.Series],
    study: Study,
    featurizer: Featurizer,
) -> dict[Hashable, ColumnPlan]:
    """New plans, as categories, for the columns of whole numbers that turn out to be codes."""
    nodes = [node for node, column in problem.columns.items() if plans[column.label].may_be_codes]
    are_codes = map_columns(lambda node: featurizer.are_codes(problem, node), nodes, problem.n_rows)
    coded = map(problem.label, compress(nodes, are_codes))
    new_plans = {label: plan_column(series[label], study, featurizer, True, is_category=True) for label in coded}
    return {
        label: evolve(plan, was_found_coded=True) for label, plan in new_plans.items() if isinstance(plan, ColumnPlan)
    }
