"""Each column's role in a graph, with a reason that an analyst can check."""

from collections.abc import Callable, Iterable, Mapping, Set
from itertools import pairwise

from htefs_core import OUTCOME, TREATMENT, Graph, Problem, Verdict, reach

MAX_PATH_LENGTH = 6
MAX_PAIRS = 5

UNLEARNED = Verdict("uncertain", "no graph was learned, so it is taken to come before the treatment")
DECLARED = Verdict("predictor", "declared to come before the treatment; no graph was learned to tell its role")
UNLINKED = Verdict("irrelevant", "not found to cause the treatment or the outcome, nor to follow from them")


def describe_roles(
    problem: Problem, graph: Graph, kept: Set[int], doubtful: Set[int], learned: bool
) -> dict[int, Verdict]:
    """A verdict for every column, from a graph that settles all timings."""
    paths = _Paths(problem, graph)
    verdicts = {}
    for node in problem.columns:
        unlearned = DECLARED if node in problem.pre else UNLEARNED
        verdict = paths.describe_node(node) if learned or node in paths.from_treatment else unlearned
        if node in doubtful:
            timing = "after" if node in paths.from_treatment else "before"
            verdict = Verdict(
                "uncertain", f"may come before or after the treatment; read as {timing}: {verdict.reason}"
            )
        elif node not in kept and verdict.role in ("confounder", "predictor", "instrument"):
            verdict = Verdict(verdict.role, f"{verdict.reason}; not needed beside the kept columns")
        verdicts[node] = verdict
    return verdicts


def describe_hidden_causes(problem: Problem, graph: Graph) -> list[str]:
    pairs = sorted(" and ".join(sorted(str(problem.label(node)) for node in edge)) for edge in graph.bidirected)
    more = f"; and {len(pairs) - MAX_PAIRS} more pairs" if len(pairs) > MAX_PAIRS else ""
    return [f"The graph has a common cause outside its columns for {'; '.join(pairs[:MAX_PAIRS])}{more}."] * bool(pairs)


class _Paths:
    """The shortest paths from the treatment, to the treatment, and to the outcome apart from the treatment."""

    def __init__(self, problem: Problem, graph: Graph) -> None:
        self.graph = graph
        self.names = {node: str(problem.label(node)) for node in problem.nodes}
        self.from_treatment = self._traverse_graph(TREATMENT, graph.children)
        self.to_treatment = self._traverse_graph(TREATMENT, lambda node: graph.parents(node) | graph.undecided(node))
        self.to_outcome = self._traverse_graph(
            OUTCOME, lambda node: (graph.parents(node) | graph.undecided(node)) - {TREATMENT}
        )

    def describe_node(self, node: int) -> Verdict:
        if node in self.from_treatment:
            path = self._trace_path(node, self.from_treatment)[::-1]
            if node in self.to_outcome and OUTCOME not in path:
                onward = self._trace_path(node, self.to_outcome)[1:]
                return Verdict("post-treatment", f"carries part of the effect: {self._format_path(path + onward)}")
            cause = "outcome" if OUTCOME in path else "treatment"
            return Verdict("post-treatment", f"follows from the {cause}: {self._format_path(path)}")
        treatment, outcome = (
            self._format_path(self._trace_path(node, tree)) for tree in (self.to_treatment, self.to_outcome)
        )
        if node in self.to_treatment and node in self.to_outcome:
            return Verdict("confounder", f"causes the treatment ({treatment}) and the outcome ({outcome})")
        if node in self.to_outcome:
            return Verdict("predictor", f"causes the outcome ({outcome}) but not the treatment")
        if node in self.to_treatment:
            return Verdict("instrument", f"causes the treatment ({treatment}), and the outcome only through it")
        return UNLINKED

    def _traverse_graph(self, start: int, step: Callable[[int], Iterable[int]]) -> dict[int, int | None]:
        return reach([start], lambda node: sorted(step(node), key=self.names.__getitem__))

    @staticmethod
    def _trace_path(node: int, tree: Mapping[int, int | None]) -> list[int]:
        path = [node]
        while (previous := tree.get(path[-1])) is not None:
            path.append(previous)
        return path

    def _format_path(self, path: list[int]) -> str:
        """In ASCII, so that a summary can be printed whatever the console's encoding."""
        steps = [f"{'->' if b in self.graph.children(a) else '--'} {self.names[b]}" for a, b in pairwise(path)]
        if len(path) > MAX_PATH_LENGTH:
            steps[2:-2] = ["-> ..."]
        return " ".join([self.names[path[0]], *steps])
