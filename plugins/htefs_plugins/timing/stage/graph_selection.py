"""The selection where a graph fits: the stage `structure-fit` makes it, corrected by the other evidence."""

from collections.abc import Mapping, Set

from attrs import evolve

from htefs_core import OUTCOME, TREATMENT, Parts, Problem, Selection, build, supports

from ..evidence.graph import GraphScores, GraphSource, ScoringDiscoverer
from ..names.table import may_be_stratum, parse_table
from .combination import CombinedEvidence, SourceEvidence
from .least_squares import LinearAdjustment
from .questions import MIN_ERROR_PROBABILITY, find_doubts, select_questions, select_readings
from .selection import ALLOCATION_Z_THRESHOLD, compute_imbalances
from .verdicts import describe_doubtful, describe_post_treatment, describe_pre_treatment

# For a discoverer without scores. A column that is no descendant may still be measured later, so that counts for less.
DEFAULT_TRUST, DESCENDANT_LOG_ODDS, NON_DESCENDANT_LOG_ODDS = 0.6, 6.0, -2.0


def select_by_graph(
    problem: Problem,
    selection: Selection,
    evidence: CombinedEvidence,
    block_members: Set[int],
    sources: Mapping[str, GraphSource],
    parts: Parts,
) -> tuple[Selection, CombinedEvidence] | None:
    """The selection, and `evidence` with the graph's added; None if no graph fits."""
    if not sources:
        return None
    # A pooled column's features are averages of the treatment and the outcome, which would distort the graph.
    pooled = {
        node: evidence.probabilities.get(node, 0.0) < 0.5 for node in selection.kept if problem.columns[node].pooled
    }
    selection = selection.drop(
        {
            node: describe_pre_treatment(problem, False, "levels")
            if is_pre
            else describe_post_treatment(evidence, node)
            for node, is_pre in pooled.items()
        }
    )
    searched = problem.restrict(selection.kept + selection.mediators)
    if block_members:
        searched = evolve(searched, pre=searched.pre | block_members)

    stage = build("stage", "structure-fit")
    if supports(parts.discoverer, ScoringDiscoverer):
        # Repeated measurements fit a graph about as well backwards, and any graph takes a stratum for an effect.
        if evidence.has_later_outcome_measurement or _has_unequal_strata(problem):
            return None
        if not (scores := parts.discoverer.score_timing(searched)).trust:
            return None
        if _reverses_named_baseline(chosen := stage.run(searched, selection, parts), evidence):
            return None
    elif not (scores := _score_selection(chosen := stage.run(searched, selection, parts))).trust:
        return None
    columns = [node for node in selection.kept if node not in searched.pre]
    graph = {
        name: SourceEvidence.from_mapping(problem, source.convert_scores(scores, columns))
        for name, source in sources.items()
    }
    evidence = evolve(evidence, graph=graph, graph_trust=scores.trust)
    is_post = {node: scores.log_odds[node] > 0 for node in columns if node in scores.log_odds}
    if corrections := _declare_corrections(searched, selection, chosen, evidence, is_post):
        chosen = stage.run(searched := corrections[0], corrections[1], parts)
    if chosen.graph is None:
        return None
    kept = {node for node, is_pre in pooled.items() if is_pre}
    chosen = evolve(
        chosen,
        adjusters=kept.union(chosen.adjusters),
        modifiers=kept.union(chosen.modifiers),
        readings=tuple(evolve(reading, adjusters=kept.union(reading.adjusters)) for reading in chosen.readings),
    )
    return _add_questions(problem, chosen, evidence, searched.post | (pooled.keys() - kept)), evidence


def _score_selection(selection: Selection) -> GraphScores:
    if selection.graph is None:
        return GraphScores({}, 0.0)
    descendants = selection.graph.descendants(TREATMENT)
    log_odds = dict.fromkeys(selection.graph.nodes, NON_DESCENDANT_LOG_ODDS)
    return GraphScores(log_odds | dict.fromkeys(descendants, DESCENDANT_LOG_ODDS), DEFAULT_TRUST)


def _reverses_named_baseline(chosen: Selection, evidence: CombinedEvidence) -> bool:
    """Whether a column that is named like a baseline descends from the outcome, as in a misspecified graph."""
    descendants = chosen.graph.descendants(OUTCOME) if chosen.graph else frozenset()
    return any(evidence.get_knowledge_log_odds(node) < 0 for node in descendants.intersection(evidence.probabilities))


def _has_unequal_strata(problem: Problem) -> bool:
    texts, imbalances = parse_table(problem), compute_imbalances(problem)
    return problem.randomized and any(
        z > ALLOCATION_Z_THRESHOLD and may_be_stratum(texts[node]) for node, z in imbalances.items()
    )


def _declare_corrections(
    problem: Problem, selection: Selection, chosen: Selection, evidence: CombinedEvidence, is_post: Mapping[int, bool]
) -> tuple[Problem, Selection] | None:
    """Declare the timings that `evidence` overturns or settles in the graph's own (`is_post`); None if none."""
    p_post, doubtful = evidence.probabilities, {node for reading in chosen.readings for node in reading.columns}
    overturned = {node for node in is_post if (p_post[node] >= 0.5) != is_post[node]}
    settled = {
        node for node in doubtful & is_post.keys() if min(p_post[node], 1 - p_post[node]) < MIN_ERROR_PROBABILITY
    }
    if not (changed := overturned | settled):
        return None
    post = {node for node in changed if p_post[node] >= 0.5}
    dropped = selection.drop({node: describe_post_treatment(evidence, node) for node in post})
    problem = evolve(problem, pre=problem.pre | (changed - post), post=problem.post | post)
    return problem, evolve(dropped, mediators={*selection.mediators, *post})


def _add_questions(problem: Problem, chosen: Selection, evidence: CombinedEvidence, post: Set[int]) -> Selection:
    """The graph's own doubts have their readings already. Those that other evidence raised get theirs here."""
    assert chosen.graph is not None
    linear, kept = LinearAdjustment.from_problem(problem), {*chosen.kept}
    doubts = find_doubts(linear, evidence, problem.columns.keys() - chosen.graph.descendants(TREATMENT) - post, kept)
    covered = [node for reading in chosen.readings for node in reading.columns if node in evidence.probabilities]
    readings = select_readings(linear, [doubt for doubt in doubts if doubt.columns.isdisjoint(covered)], kept)
    verdicts = {
        node: describe_doubtful(evidence, node) if node in kept else evolve(chosen.verdicts[node], role="uncertain")
        for reading in readings
        for node in reading.columns
    }
    return evolve(
        chosen,
        readings=(*chosen.readings, *readings),
        verdicts={**chosen.verdicts, **verdicts},
        questions=tuple(dict.fromkeys([*chosen.questions, *select_questions(doubts, evidence), *covered])),
    )
