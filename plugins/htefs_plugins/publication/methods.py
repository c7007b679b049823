"""A methods paragraph. Each sentence is chosen by what the fit did, not by what was requested of it."""

from collections.abc import Iterable, Iterator
from importlib.metadata import version
from typing import Any

import numpy as np

from htefs_core import TREATMENT, Finding, HasAverageInterval, Result, supports, wording
from htefs_core.plugin_api.declarations import get_declarations
from htefs_plugins.shared.decisions import compute_arm_scores, compute_effect_scores
from htefs_plugins.shared.dose import has_dose
from htefs_plugins.shared.nuisance.cross_fitting import CrossFittedNuisances
from htefs_plugins.shared.nuisance.known_propensities import get_known_propensities
from htefs_plugins.shared.variance import Mean, solve_score

from .flow import count_analysed_rows

MAX_NAMED_COLUMNS = 30
ESTIMANDS = {
    "all": "average treatment effect (ATE)",
    "treated": "average treatment effect on the treated (ATT)",
    "control": "average treatment effect on the controls (ATC)",
    "overlap": "average treatment effect in the overlap population (ATO)",
}
IDENTIFICATION = "The estimate assumes no unmeasured confounding, positivity and no interference between units."


def build_methods_paragraph(result: Result) -> Finding:
    parts = _describe_estimand, _describe_selection, _describe_design, _describe_estimator, _describe_heterogeneity
    sentences = [sentence for describe in parts for sentence in describe(result)]
    recipe = result.parts.entry("recipe").name
    sentences.append(
        f"We used htefs {version('htefs')}, with the recipe `{recipe}` and the seed {result.problem.seed}."
    )
    return Finding("Methods", "What this fit did", sentences)


def _describe_estimand(result: Result) -> Iterator[str]:
    problem, treatment = result.problem, wording.column(result, TREATMENT)
    estimand = ESTIMANDS[problem.population]
    if has_dose(problem):
        contrast = f"the average derivative of {wording.quantity(result)} with respect to the dose `{treatment}`"
    else:
        estimand = "local average treatment effect (LATE)" if "take-up" in result.prepared.facts else estimand
        arms = wording.names(result.prepared.arms[1:], MAX_NAMED_COLUMNS, "`")
        contrast = f"the {estimand} of `{treatment}` ({arms} against `{result.prepared.control}`)"
        contrast += f" on {wording.quantity(result)}"
    study = "a randomized trial" if problem.randomized else "observational data"
    row_count = sum(count_analysed_rows(result))
    yield f"We estimated {contrast}, from {row_count:,} rows of {study}."
    if result.population != "all rows":
        yield f"The estimate describes {result.population}."


def _describe_selection(result: Result) -> Iterator[str]:
    problem, selection = result.problem, result.selection

    def list_columns(nodes: Iterable[int]) -> str:
        ordered = sorted(nodes, key=lambda node: result.prepared.labels.index(problem.label(node)))
        return wording.columns(result, ordered, MAX_NAMED_COLUMNS)

    undeclared = problem.columns.keys() - problem.pre - problem.post
    if problem.columns:
        counts = {"pre-treatment": len(problem.pre), "post-treatment": len(problem.post)}
        declared = wording.names(f"{count} to be {timing}" for timing, count in counts.items() if count)
        candidates = wording.count(len(problem.columns), "candidate covariate")
        yield f"Of {candidates}, we declared {declared}." if declared else f"The table held {candidates}."
    if undeclared and selection.log_odds_by_source:
        sources = [name for name, odds in selection.log_odds_by_source.items() if any(odds.values())]
        listed = f" (sources of evidence: {wording.names(sources, MAX_NAMED_COLUMNS, '`')})" * bool(sources)
        subject = "Timing" if undeclared == problem.columns.keys() else "The timing of the others"
        yield f"{subject} was inferred automatically{listed}."
    if isinstance(model := result.options.get("language_model"), dict) and undeclared:
        yield f"The language model `{model.get('model')}` was asked about timing, and was shown no data."
    if inferred := undeclared.intersection(selection.dropped_as_later):
        yield f"The automatic selection excluded {list_columns(inferred)} as probably post-treatment."
    if unneeded := problem.columns.keys() - {*selection.kept, *selection.dropped_as_later, *problem.post}:
        yield f"The selection dropped {wording.count(len(unneeded), 'covariate')} as not needed for adjustment."
    yield f"We adjusted for {list_columns(selection.kept) or 'no covariate'}."
    if incomplete := [node for node in selection.kept if problem.columns[node].gaps is not None]:
        yield f"Missing values of {list_columns(incomplete)} were marked by indicators, with single imputation."


def _describe_design(result: Result) -> Iterator[str]:
    problem, facts = result.problem, result.prepared.facts
    if "weights" in facts.get("arguments", {}):
        yield "Rows were weighted by their sampling weights."
    if problem.offset is not None:
        yield f"Rows were compared within the groups of `{problem.groups_label}`, by fixed effects."
    if "dropout" in facts:
        yield (
            "Missing outcomes were taken as missing at random, and the other rows were weighted by calibrated inverse "
            "probabilities of response."
        )
    elif sum(facts["row flow"].assigned_counts) > sum(facts["row flow"].usable_counts):
        yield "Rows with no outcome or no weight were excluded."
    if problem.get_vector("event"):
        entry = " and delayed entry" * bool(problem.get_vector("entry"))
        yield f"We allowed for right censoring{entry} by pseudo-outcomes, assuming conditional independence."
    if "take-up" in facts and (offer := problem.get_vector("assigned")):
        yield (
            f"We used `{offer.label}` as an instrumental variable, assuming its conditional ignorability, the "
            "exclusion restriction and monotonicity."
        )
    elif "trends" in facts:
        yield "The estimate assumes parallel trends and no anticipation."
    elif not problem.randomized:
        yield IDENTIFICATION


def _describe_estimator(result: Result) -> Iterator[str]:
    problem, means = result.problem, list(map(solve_score, compute_effect_scores(result)))
    averages = [comparison.ate for comparison in result.comparisons]
    is_score_mean = np.allclose([mean.value for mean in means], averages, rtol=1e-9, atol=0)
    if "take-up" in result.prepared.facts:
        yield "The effect is the ratio of two cross-fitted AIPW estimates, with an Anderson-Rubin 95% interval."
    elif "trends" in result.prepared.facts:
        yield "Untreated outcomes were imputed from unit and period fixed effects (difference in differences)."
    elif not is_score_mean:
        yield f"The average effect is that of the estimator {_cite_estimator(result)}."
    elif has_dose(problem):
        yield "The average derivative is the mean of a cross-fitted, doubly robust score."
    else:
        yield from _describe_aipw(result)
    if not result.estimates[0].fit.designed:
        yield _describe_interval(result.comparisons[0], means[0])
    if problem.groups is not None:
        yield f"Intervals allow for clustering in the {problem.groups.max() + 1:,} groups of `{problem.groups_label}`."
    if any(comparison.ate_interval() != comparison.ordinary_interval() for comparison in result.comparisons):
        nodes = dict.fromkeys(node for reading in result.selection.readings for node in reading.columns)
        yield f"The interval was widened to cover either timing of {wording.columns(result, nodes, MAX_NAMED_COLUMNS)}."


def _describe_interval(comparison: Result, score_mean: Mean) -> str:
    interval, effects = comparison.ordinary_interval(), comparison.effects
    if np.allclose(interval, score_mean.interval(), rtol=1e-6, atol=0):
        return "The 95% interval came from the variance of the doubly robust scores."
    if supports(effects, HasAverageInterval) and np.allclose(interval, effects.average_interval(0.05), atol=0):
        return "The 95% interval is the estimator's own."
    return f"The 95% interval came from the inference method `{comparison.parts.entry('inference').name}`."


def _describe_aipw(result: Result) -> Iterator[str]:
    problem, scores = result.problem, compute_arm_scores(result)
    outcome_model = _name_model(problem.options.get("outcome_model"), "a ridge regression on basis functions")
    propensity_model = _name_model(problem.options.get("propensity_model"), "a ridge logistic regression")
    if get_known_propensities(problem) is not None:
        propensity = "The propensity scores were known by design"
    elif np.ptp(scores.propensities, axis=0).max() < 1e-9:
        propensity = "The propensity score was each arm's share of the rows"
    else:
        propensity = f"The propensity score came from {propensity_model}"
    yield "The effect was estimated by augmented inverse probability weighting (AIPW), with normalized weights."
    yield f"{propensity}, and the outcome model was {outcome_model}."
    if problem.options.get("outcome_model") is None:
        nuisances = CrossFittedNuisances.from_problem(result.comparisons[0].problem, result.selection.kept)
        fold_count = nuisances.table.folds.max() + 1
        yield f"Coefficients were cross-fitted over {fold_count} folds; the terms were chosen without splitting."
    else:
        yield "The models were cross-fitted; covariates were chosen without splitting."
    if trimmed_count := int(np.count_nonzero(scores.overlap < 1)):
        yield f"We trimmed or down-weighted {wording.count(trimmed_count, 'row')} for lack of overlap."
    yield from scores.notes


def _name_model(model: Any, default: str) -> str:
    return default if model is None else f"the model `{model if isinstance(model, str) else type(model).__name__}`"


def _describe_heterogeneity(result: Result) -> Iterator[str]:
    modifiers = wording.columns(result, result.modifier_nodes, MAX_NAMED_COLUMNS)
    yield (
        f"Conditional average treatment effects (CATE) came from the estimator {_cite_estimator(result)}, with "
        f"{f'effect modification by {modifiers}' if modifiers else 'no effect modifier selected'}."
    )


def _cite_estimator(result: Result) -> str:
    citation = get_declarations(result.parts.estimator).citation
    return f"`{result.parts.entry('estimator').name}`" + f" ({citation})" * bool(citation)
