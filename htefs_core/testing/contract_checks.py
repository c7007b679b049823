"""For each kind: what a plugin is asked about the easy case, and what a sound one answers.

A check returns its answers by column label, so that two runs can be compared whatever the order of the columns.
"""

import pickle
from collections.abc import Sequence
from typing import Any

import numpy as np
from attrs import asdict, evolve, frozen

from ..data.capabilities import HasAverageInterval, HasRowIntervals, supports
from ..data.problem import OUTCOME, TREATMENT, Array, Problem
from ..data.selection import Selection
from ..pipeline.assembly import assemble_parts
from ..plugin_api import protocols
from ..plugin_api.declarations import get_offers
from ..plugin_api.design import Design
from ..plugin_api.parts import Parts, Recipe, Stage
from ..plugin_api.registry import build
from ..services import prepare
from .case import Case
from .spelling import require_correct_spelling

type Answers = dict[str, Any]
AVERAGE_TOLERANCE = 0.6
"""Leaving the confounder out of the easy case, or the mediator in, moves the average by 1 or more."""


def require_true(holds: object, message: str) -> None:
    if not holds:
        raise AssertionError(message)


def check_scorer(plugin: protocols.Scorer, case: Case) -> Answers:
    problem, truth = case.before_treatment().problem, case.effects
    loss = plugin.prepare(problem, list(problem.columns))
    guesses = {"a constant": np.full_like(truth, truth.mean()), "their negative": -truth, "them plus 3": truth + 3}
    losses = {name: loss(guess) for name, guess in guesses.items()}
    for name, value in losses.items():
        require_true(loss(truth) < value, f"The true effects have loss {loss(truth):.3g}, but {name} has {value:.3g}.")
    rows = np.arange(0, problem.n_rows, 2)
    return {"losses": np.array([*losses.values(), loss(truth), loss(truth[rows], rows)])}


@frozen(eq=False)
class _LinearScores:
    """Scores a subset by a line through the target that is fitted on half the rows and judged on the rest."""

    problem: Problem
    loss: protocols.WeightedTarget

    def __call__(self, subsets: Sequence[Sequence[int]]) -> Array:
        fitted, held = (np.arange(start, self.problem.n_rows, 2) for start in (0, 1))
        designs = [np.column_stack([np.ones(self.problem.n_rows), self.problem.matrix(subset)]) for subset in subsets]
        lines = [design @ np.linalg.lstsq(design[fitted], self.loss.target[fitted])[0] for design in designs]
        return np.array([self.loss(line[held], held) for line in lines])


def check_search(plugin: protocols.Search, case: Case) -> Answers:
    problem = case.before_treatment().problem
    inverse_propensity = (problem.treatment - case.propensity) / (case.propensity * (1 - case.propensity))
    loss = protocols.WeightedTarget(problem.outcome * inverse_propensity)
    chosen = case.labels(plugin.select(tuple(problem.columns), _LinearScores(problem, loss)))
    require_true("modifier" in chosen, f"It chose {chosen}, but the effect varies strongly with 'modifier'.")
    return {"chosen columns": chosen}


def check_independence(plugin: protocols.Independence, case: Case) -> Answers:
    test, p_values = plugin.prepare(case.problem), []
    for a, b, given, are_linked in [
        ("treatment", "confounder", [], True),
        ("mediator", "outcome", ["treatment"], True),
        ("noise", "outcome", [], False),
        ("confounder", "mediator", [], True),
        ("confounder", "mediator", ["treatment"], False),
    ]:
        p_values.append(test(case.node(a), case.node(b), tuple(case.nodes(given))))
        truth = f"{a!r} and {b!r} are {'dependent' if are_linked else 'independent'} given {given}"
        require_true((p_values[-1] < 0.005) == are_linked, f"{truth}, but its p-value is {p_values[-1]:.2g}.")
    return {"p-values": np.array(p_values)}


def check_discoverer(plugin: protocols.Discoverer, case: Case) -> Answers:
    finder = plugin.prepare(case.problem, build("independence", "fisher-z").prepare(case.problem))
    result, truth = finder(TREATMENT), case.graph
    require_correct_spelling(finder)
    if "graph" in get_offers("discoverer", plugin):
        missed = case.labels((truth.parents(TREATMENT) | truth.children(TREATMENT)) - result.neighbours)
        require_true(not missed, f"It missed the treatment's neighbours {missed}.")
    unrelated = case.labels(result.neighbours & set(case.nodes(["noise", "root", "curve"])))
    require_true(not unrelated, f"It linked the treatment to {unrelated}, which have nothing to do with it.")
    flipped = case.labels(result.parents & truth.children(TREATMENT) | result.children & truth.parents(TREATMENT))
    require_true(not flipped, f"It reversed the edges between the treatment and {flipped}.")
    return {f"treatment's {part}": case.labels(nodes) for part, nodes in asdict(result, recurse=False).items()}


def check_orienter(plugin: protocols.Orienter, case: Case) -> Answers:
    plugin.orient(case.problem, TREATMENT, case.node("mediator"))
    root, curve = case.node("root"), case.node("curve")
    directions = [plugin.orient(case.problem, root, curve), plugin.orient(case.problem, curve, root)]
    require_true(
        directions in ([protocols.Direction.FORWARD, protocols.Direction.BACKWARD], [None, None]),
        f"'curve' is the cube of 'root' plus noise, but it gave {directions[0]} for (root, curve) and {directions[1]} "
        "for (curve, root).",
    )
    return {"directions": directions}


def check_adjustment(plugin: protocols.AdjustmentRule, case: Case) -> Answers:
    chosen = case.labels(plugin.select(case.graph, TREATMENT, OUTCOME).columns)
    is_valid = "confounder" in chosen and "mediator" not in chosen
    require_true(is_valid, f"It chose {chosen}, but a valid set has 'confounder' and lacks 'mediator'.")
    return {"chosen columns": chosen}


def check_estimator(plugin: protocols.Estimator, case: Case) -> Answers:
    problem = case.before_treatment().problem
    effects, features = plugin.fit(problem, Selection.everything(problem)), problem.matrix(problem.columns)
    require_correct_spelling(effects)
    predicted = effects.predict(features)
    _require_average(predicted, case)
    error = np.std(predicted - case.effects) / case.effects.std()
    require_true(error < 0.7, f"The effect varies strongly, but its error is {error:.0%} of a constant's.")
    if supports(effects, HasRowIntervals):
        effects.interval(features, 0.05)
    if supports(effects, HasAverageInterval):
        effects.average_interval(0.05)
    require_true(np.array_equal(features, problem.matrix(problem.columns)), "The fitted model wrote to its features.")
    try:
        restored = pickle.loads(pickle.dumps(effects))
    except (pickle.PickleError, AttributeError, TypeError) as failure:
        raise AssertionError(f"The fitted model cannot be pickled: {failure}") from failure
    is_rowwise = np.allclose(restored.predict(features[:9]), predicted[:9], atol=1e-4)
    require_true(is_rowwise, "Pickled, and asked about only some rows, the fitted model gives them other effects.")
    return {"effects": predicted}


def _require_average(predicted: Array, case: Case) -> None:
    result, truth = predicted.mean(), case.effects.mean()
    require_true(
        abs(result - truth) < AVERAGE_TOLERANCE, f"The average effect is {truth:.2f}, but it found {result:.2f}."
    )


def check_stage(plugin: Stage, case: Case) -> Answers:
    problem = evolve(case.problem, pre=frozenset(case.nodes(["confounder"])), post=frozenset(case.nodes(["mediator"])))
    parts = assemble_parts(Recipe([], build("recipe", "paper").slots))
    selection = plugin.run(problem, Selection.everything(problem), parts)
    kept = case.labels(selection.kept)
    require_true("modifier" in kept, f"It kept {kept}, but the effect varies strongly with 'modifier'.")
    return {"adjusters": case.labels(selection.adjusters), "modifiers": case.labels(selection.modifiers)}


def check_recipe(parts: Parts, case: Case) -> Answers:
    problem = evolve(case.problem, post=frozenset(case.nodes(["mediator"])))
    selection = parts.select(problem)
    predicted = parts.estimator.fit(problem, selection).predict(problem.matrix(selection.kept))
    _require_average(predicted, case)
    return {"kept columns": case.labels(selection.kept), "effects": predicted}


def check_dataset(plugin: protocols.Dataset, case: Case) -> Answers:
    sample = plugin.draw(case.problem.seed)
    prepare(sample.features, sample.outcome, sample.treatment)
    if sample.graph is not None and sample.post is not None and sample.treatment.name in sample.graph:
        early = set(sample.graph.successors(sample.treatment.name)) & set(sample.features) - set(sample.post)
        require_true(not early, f"Its graph has the treatment cause {sorted(early)}, which its `post` lacks.")
    return {"features": sample.features.to_csv(), "outcomes": sample.outcome.tolist()}


def check_timing(plugin: protocols.Timing, case: Case) -> Answers:
    problem, later = case.problem, case.node("mediator")
    columns = {node: evolve(one, description="Measured at baseline") for node, one in problem.columns.items()}
    columns[later] = evolve(columns[later], description="At follow-up, after the treatment", place=len(columns))
    problem = evolve(problem, columns=columns)
    result = plugin.weigh(problem, tuple(columns))
    log_odds = {str(problem.label(node)): result[node].log_odds if node in result else 0.0 for node in columns}
    require_true(
        log_odds["mediator"] >= min(log_odds["modifier"], log_odds["noise"]),
        f"Positive log-odds say that a column follows the treatment, as only 'mediator' does, but it gave {log_odds}.",
    )
    plugin.weigh(problem, (later,))
    return {"log-odds": np.array([log_odds[label] for label in sorted(log_odds)])}


def check_design(plugin: Design, case: Case) -> Answers:
    problem, parts = case.before_treatment().problem, assemble_parts("all-columns")
    recast = plugin.recast(problem, parts)
    if recast is not None:
        problem = recast.problem
        if recast.then is not None:
            problem = recast.then(problem, Selection.everything(problem)).problem
    predicted = parts.estimator.fit(problem, Selection.everything(problem)).predict(problem.matrix(problem.columns))
    require_true(
        abs(predicted.mean() - case.effects.mean()) < AVERAGE_TOLERANCE,
        "It changed the effect in an ordinary study. Every fit asks every design, so return None for those.",
    )
    return {"effects": predicted}
