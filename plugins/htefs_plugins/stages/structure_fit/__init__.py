"""The stage that chooses columns from a causal graph."""

from typing import ClassVar, Protocol

from attrs import evolve, frozen

from htefs_core import (
    OUTCOME,
    TREATMENT,
    AdjustmentRule,
    Graph,
    HasAlternatives,
    HasBundledColumns,
    HasNotes,
    HasReasons,
    Parts,
    Problem,
    Reading,
    Selection,
    get_offers,
    hookimpl,
    supports,
)
from htefs_plugins.shared.dose.graph_problem import restore_dose

from .doubts import resolve_doubts
from .knowledge import Knowledge
from .roles import describe_hidden_causes, describe_roles
from .walk import discover_graph, get_ambiguous_triples

NOT_IDENTIFIED = (
    "No set of columns is valid for the whole class of graphs that fit the data, so the effect rests on an assumption "
    "that the data cannot check."
)


class HasTrust(Protocol):
    @property
    def trust(self) -> float:
        """From 0 to 1, how well a finder's graph fits. At 0 it is a placeholder."""


@frozen
class StructureFit:
    """Learns the graph around the treatment and the outcome, and keeps the columns that the adjustment rule picks."""

    citation: ClassVar = (
        "Tran and Zheleva (2022). Improving data-driven heterogeneous treatment effect estimation. KDD."
    )
    slots: ClassVar = ("discoverer", "independence", "orienter", "adjustment")

    def run(self, problem: Problem, selection: Selection, parts: Parts) -> Selection:
        assert parts.discoverer and parts.independence and parts.orienter and parts.adjustment
        problem = restore_dose(problem).restrict(selection.kept + selection.mediators)
        post = frozenset(problem.columns.keys() - selection.kept)
        test = parts.independence.prepare(problem)
        finder, graph = discover_graph(problem, parts.discoverer, test, post)
        knowledge = Knowledge(problem, post, parts.orienter, get_ambiguous_triples(finder))
        result, graph = graph.arrows, knowledge.complete_graph(graph)
        likeliest, others = resolve_doubts(graph, knowledge)
        if supports(finder, HasAlternatives):
            others += [resolve_doubts(knowledge.complete_graph(other), knowledge)[0] for other in finder.alternatives]

        overall = parts.adjustment.select(graph, TREATMENT, OUTCOME)
        chosen = overall if likeliest is graph else parts.adjustment.select(likeliest, TREATMENT, OUTCOME)
        after = likeliest.descendants(TREATMENT)
        kept = chosen.columns - after
        adjusters = kept.intersection(selection.adjusters)
        readings = _build_readings(parts.adjustment, others, after, kept, frozenset(selection.adjusters))
        doubtful = overall.doubtful.union(*(reading.columns for reading in readings)) - problem.pre - knowledge.post

        learned = "graph" in get_offers("discoverer", parts.discoverer) and (
            not supports(finder, HasTrust) or finder.trust > 0
        )
        verdicts = describe_roles(problem, likeliest, kept, doubtful, learned=learned)
        for node, reason in finder.reasons.items() if supports(finder, HasReasons) else ():
            if node in verdicts:
                verdicts[node] = evolve(verdicts[node], reason=reason)
        settled = post.union(*(reading.columns for reading in selection.readings)) & (post | kept)
        earlier = {node: verdict for node, verdict in selection.verdicts.items() if node in settled}
        notes = [note for part in (finder, test) if supports(part, HasNotes) for note in part.notes]
        notes += describe_hidden_causes(problem, graph)
        mediators = (after & likeliest.ancestors(OUTCOME)) - {TREATMENT, OUTCOME}
        # A column that is only known to be later got an arrow for the adjustment rule's sake.
        assumed = {(TREATMENT, node) for node in post - mediators if (node, TREATMENT) not in result} - result
        return evolve(
            selection,
            adjusters=adjusters,
            modifiers=kept.intersection(selection.modifiers),
            mediators=mediators,
            graph=evolve(likeliest, arrows=likeliest.arrows - assumed) if learned else None,
            readings=(*selection.carried_over(adjusters), *readings),
            verdicts={**selection.verdicts, **verdicts, **earlier},
            notes=(*selection.notes, *notes, *([] if overall.identified else [NOT_IDENTIFIED])),
            bundled=finder.bundled if supports(finder, HasBundledColumns) else (),
        )


def _build_readings(
    rule: AdjustmentRule, graphs: list[Graph], after: frozenset[int], kept: frozenset[int], allowed: frozenset[int]
) -> list[Reading]:
    """A reading for each graph that gives the other timing to a column which it or the likeliest graph adjusts for."""
    readings: dict[frozenset[int], Reading] = {}
    for graph in graphs:
        other_after = graph.descendants(TREATMENT)
        if (moved := after ^ other_after) and moved not in readings:
            adjusters = rule.select(graph, TREATMENT, OUTCOME).columns - other_after
            if moved & allowed & (kept | adjusters):
                readings[moved] = Reading(moved, adjusters & allowed)
    return list(readings.values())


@hookimpl
def htefs_stage() -> type[StructureFit]:
    return StructureFit
