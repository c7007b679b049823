"""The discoverer of the default recipe."""

from typing import ClassVar

from attrs import evolve, field, frozen

from htefs_core import OUTCOME, TREATMENT, Graph, Problem, Test, hookimpl
from htefs_plugins.shared.dose.graph_problem import restore_dose
from htefs_plugins.shared.duplicate_rows import group_duplicate_rows
from htefs_plugins.shared.parameters import require_integer
from htefs_plugins.shared.regression.factors import Block
from htefs_plugins.shared.regression.screening import find_nearest_columns
from htefs_plugins.shared.sampling import subsample_problem
from htefs_plugins.timing.evidence.graph import GraphScores

from .applicability import is_search_applicable
from .finder import OrderFinder

NO_GRAPH_NOTE = "No simple causal graph fits this table, so no arrow was learned."


@frozen
class OrderSearchDiscoverer:
    """Learns the graph by a search over orders of the columns, and says how far it fits.

    Where none fits, it puts every column before the treatment. The stage `timing` then judges them one by one.

    Args:
        restarts: The most further searches from random orders.
        max_columns: The most columns in the search, at most 60. A wider table is screened first.
        max_rows: The most rows that it reads. A longer table is sampled.
    """

    citation: ClassVar = (
        "The moves are those of Andrews et al. (2023). Fast scalable and accurate discovery of DAGs using the best"
        " order score search and grow-shrink trees."
    )
    ignores: ClassVar = ("independence", "orienter")

    restarts: int = field(default=4, validator=require_integer(0))
    max_columns: int = field(default=60, validator=require_integer(1, 60))
    max_rows: int = field(default=20_000, validator=require_integer(100))

    def prepare(self, problem: Problem, test: Test | None = None) -> OrderFinder:
        problem = restore_dose(problem)
        return problem.memo(self, lambda: self._learn_finder(problem) or _build_placeholder_finder(problem))

    def score_timing(self, problem: Problem) -> GraphScores:
        finder = self.prepare(problem)
        return GraphScores(finder.log_odds, finder.trust)

    def _learn_finder(self, problem: Problem) -> OrderFinder | None:
        # A pooled column's features are averages of the treatment and the outcome, so they would look like effects.
        pooled = {node for node, column in problem.columns.items() if column.pooled}
        sample = subsample_problem(problem, self.max_rows)
        block = Block.from_members(
            sample, [node for node in sorted(problem.pre) if len(problem.columns[node].positions) == 1]
        )
        searched = block.condense_problem(sample, pooled=True) if block else sample
        if not block and not is_search_applicable(searched):
            return None
        from .learning import learn_graph  # compiles the search, which most real tables never need

        searched = evolve(group_duplicate_rows(searched), pre=searched.pre | (pooled - problem.post))
        columns, crowded = find_nearest_columns(searched, self.max_columns)
        if block:
            columns = [*[node for node in columns if node != block.node][: self.max_columns - 1], block.node]
        if (finder := learn_graph(searched, columns, self.restarts, problem)) is None:
            return None
        notes = [*finder.notes]
        if sample.n_rows < problem.n_rows:
            notes.append(f"The graph was learned on a random {sample.n_rows:,} of the {problem.n_rows:,} rows.")
        if len(searched.columns) > self.max_columns:
            left_out = "; some that are linked with them did not fit in" if crowded else ""
            notes.append(
                f"The graph search took the {len(columns)} columns nearest to the treatment and the outcome, out of"
                f" {len(searched.columns):,}{left_out}."
            )
        finder = evolve(finder, notes=notes)
        return _expand_block_members(block, finder) if block else finder


def _build_placeholder_finder(problem: Problem) -> OrderFinder:
    earlier = problem.columns.keys() - problem.post
    arrows = {(node, OUTCOME) for node in (TREATMENT, *earlier)} | {(node, TREATMENT) for node in earlier}
    return OrderFinder(Graph(problem.nodes, arrows), [NO_GRAPH_NOTE], trust=0.0)


def _expand_block_members(block: Block, finder: OrderFinder) -> OrderFinder:
    """The finder's answer in terms of the block's columns."""
    graph, *alternatives = map(block.expand_graph, (finder.graph, *finder.alternatives))
    return evolve(finder, graph=graph, alternatives=alternatives, bundled=block.members)


@hookimpl
def htefs_discoverer() -> type[OrderSearchDiscoverer]:
    return OrderSearchDiscoverer
