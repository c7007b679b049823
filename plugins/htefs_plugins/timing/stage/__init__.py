"""The stage that decides which columns are post-treatment."""

from collections.abc import Mapping, Sequence
from typing import Any, ClassVar, Protocol

from attrs import evolve, field, frozen

from htefs_core import Parts, Problem, Selection, build, guarded, hookimpl, installed, supports
from htefs_plugins.shared.duplicate_rows import group_duplicate_rows

from ..evidence.beliefs import Weights, load_weights
from ..evidence.graph import GraphSource
from .combination import combine_evidence
from .embeddings import explain_block, find_pre_treatment_block
from .graph_selection import select_by_graph
from .overlap import find_treatment_sources
from .selection import select_by_probability


class DeclaringDiscoverer(Protocol):
    @property
    def is_declared(self) -> bool:
        """True if the graph is the user's knowledge, which no evidence may overrule."""


@frozen
class Timing:
    """Gives each column a probability of being post-treatment, and keeps the other columns that the estimate needs.

    Args:
        sources: The names of the plugins of the kind `timing` to use, unless `timing=` names them. By default, all
            that are installed.
        weights: In place of the fitted ones, in the layout that the manual's page on timing gives.
    """

    slots: ClassVar = ("discoverer", "independence", "orienter", "adjustment")
    offers: ClassVar = ("timing",)

    sources: Sequence[str] | None = field(default=None, hash=False)
    weights: Mapping[str, Weights] | None = field(default=None, hash=False)

    def run(self, problem: Problem, selection: Selection, parts: Parts) -> Selection:
        assert parts.adjustment is not None
        weights = self.weights or load_weights()
        sources = self._build_sources(weights) if parts.timing is None else parts.timing
        graph_sources = {name: source for name, source in sources.items() if supports(source, GraphSource)}
        sources = {name: source for name, source in sources.items() if name not in graph_sources}
        problem = declare_findings(group_duplicate_rows(problem).without_artefacts(), selection)
        evidence = combine_evidence(problem, sources, weights)
        if verdicts := find_treatment_sources(problem, selection, evidence):
            selection = selection.drop(verdicts)
            problem = declare_findings(problem, selection)
            evidence = combine_evidence(problem, sources, weights)
        if supports(parts.discoverer, DeclaringDiscoverer) and parts.discoverer.is_declared:
            return build("stage", "structure-fit").run(problem, selection, parts)

        required = _get_known_baselines(selection)
        block = find_pre_treatment_block(problem, evidence.probabilities)
        members = {*block.members} if block else set()
        if by_graph := select_by_graph(problem, selection, evidence, members, graph_sources, parts):
            chosen, evidence = by_graph
        else:
            chosen = select_by_probability(problem, selection, evidence, members | required, parts.adjustment)
        chosen = evolve(
            chosen,
            adjusters={*chosen.adjusters, *required},
            verdicts={
                **chosen.verdicts,
                **{node: selection.verdicts[node] for node in required & {*selection.verdicts}},
            },
            p_post={**dict.fromkeys(problem.post, 1.0), **evidence.probabilities, **selection.p_post},
            families=tuple(evidence.families),
            log_odds_by_source=evidence.get_log_odds_by_source(),
        )
        return explain_block(chosen, block) if block else chosen

    def _build_sources(self, weights: Mapping[str, Weights]) -> dict[str, Any]:
        return {
            name: guarded("timing", {"name": name, "weights": weights[name]} if name in weights else name)
            for name in (installed("timing") if self.sources is None else self.sources)
        }


def declare_findings(problem: Problem, selection: Selection) -> Problem:
    """Declare the timings that earlier stages found, so that they inform the other columns."""
    post = set(selection.dropped_as_later) - problem.pre
    pre = _get_known_baselines(selection)
    if pre <= problem.pre and post <= problem.post:
        return problem
    return evolve(problem, pre=problem.pre | pre, post=problem.post | post)


def _get_known_baselines(selection: Selection) -> set[int]:
    """The columns that an earlier stage assessed and kept, such as the baseline of a change score."""
    return {*selection.kept} & selection.p_post.keys()


@hookimpl
def htefs_stage() -> type[Timing]:
    return Timing
