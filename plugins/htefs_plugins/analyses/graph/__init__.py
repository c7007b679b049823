"""The learned graph around the treatment and the outcome."""

from typing import TYPE_CHECKING, ClassVar

from attrs import frozen

from htefs_core import Finding, NotApplicable, Picture, Result, hookimpl, wording

from .neighbours import Neighbours

if TYPE_CHECKING:
    from matplotlib.axes import Axes

INCHES_PER_ROW = 0.31
ROLE_VERBS = {
    "confounder": ("confounds", "confound"),
    "post-treatment": ("follows the treatment", "follow the treatment"),
    "uncertain": ("is in doubt", "are in doubt"),
}


@frozen
class LearnedGraph:
    """The columns nearest to the treatment and the outcome, coloured by role, with the arrows that were learned."""

    order: ClassVar = 55
    across_arms: ClassVar = True

    def analyse(self, result: Result) -> Finding:
        graph = result.selection.graph
        if graph is None:
            raise NotApplicable("No graph was learned, so there are no arrows to draw.")
        neighbours, counts = Neighbours.from_result(result, graph), result.roles.role.value_counts()
        if len(neighbours.graph.nodes) == 2:
            raise NotApplicable("The graph links no column to the treatment or the outcome.")
        parts = [
            f"{wording.count(counts[role], 'column')} {verbs[int(counts[role] > 1)]}"
            for role, verbs in ROLE_VERBS.items()
            if role in counts
        ]
        sentences = ["Check the arrows against what you know of the study. Each box has the colour of its role."]
        shown, usable = len(neighbours.before) + len(neighbours.after), len(result.problem.columns)
        if shown < usable:
            sentences.append(
                f"The picture has the {shown} of {wording.count(usable, 'usable column')} that lie nearest to the "
                "treatment and the outcome."
            )
        caption = (
            "The treatment is on the left and the outcome on the right; what follows from them is below. Arrows run "
            "from cause to effect. A dashed box was dropped, and a bold name is a modifier."
        )
        caption += " A box with no line was placed by other evidence than the graph." * bool(neighbours.unlinked)
        caption += " A dashed line has no known direction." * bool(neighbours.graph.undirected)
        caption += " A dotted line stands for a hidden common cause." * bool(neighbours.graph.bidirected)

        def draw_picture(ax: Axes) -> None:
            from .picture import draw_graph

            draw_graph(result, neighbours, ax)

        height = INCHES_PER_ROW * (max(len(neighbours.before), 1) + max(len(neighbours.after), 1) + 2.5)
        label = result.problem.label
        return Finding(
            "How are the columns related?",
            wording.names(parts) or "None confounds or follows the treatment",
            sentences,
            numbers={"arrows": [[label(cause), label(effect)] for cause, effect in sorted(neighbours.graph.arrows)]},
            pictures=[Picture(draw_picture, caption, height, name="causal_graph")],
        )


@hookimpl
def htefs_analysis() -> type[LearnedGraph]:
    return LearnedGraph
