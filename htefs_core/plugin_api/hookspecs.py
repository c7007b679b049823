"""One hook per kind of plugin. Each returns the plugin's factory, whose keyword arguments are its parameters.

`name` is the plugin's name, for wrappers. An implementation may omit it.
"""

# mypy: disable-error-code="empty-body"
from collections.abc import Callable
from typing import TYPE_CHECKING

import pluggy

if TYPE_CHECKING:
    import click

    from . import protocols
    from .design import Design
    from .featurizer import Featurizer
    from .finding import Analysis
    from .inference import Inference
    from .metric import Metric
    from .monitor import Monitor
    from .parts import Recipe, Stage
    from .reader import Reader
    from .significance import Significance

hookspec = pluggy.HookspecMarker("htefs")
hookimpl = pluggy.HookimplMarker("htefs")

# The call that each kind of plugin must accept.
REQUIRED_CALLS = {
    "scorer": "prepare(problem, adjusters)",
    "search": "select(candidates, score_subsets)",
    "discoverer": "prepare(problem, test)",
    "orienter": "orient(problem, a, b)",
    "adjustment": "select(graph, treatment, outcome)",
    "estimator": "fit(problem, selection)",
    "independence": "prepare(problem)",
    "stage": "run(problem, selection, parts)",
    "dataset": "draw(seed)",
    "timing": "weigh(problem, columns)",
    "metric": "measure(result, test)",
    "analysis": "analyse(result)",
    "design": "recast(problem, parts)",
    "featurizer": "are_codes(problem, node)",
    "inference": "complete(fit)",
    "monitor": "profile(problem, kept)",
    "significance": "compare(ranks)",
    "reader": "read(path)",
}
# Each kind's required method. A recipe is data and a command is click's, so they have none.
KINDS: dict[str, str | None] = {kind: call.partition("(")[0] for kind, call in REQUIRED_CALLS.items()}
KINDS |= {"recipe": None, "command": None}
# The slots that every recipe has, whether or not it names a plugin for them.
DEFAULTS = {"featurizer": "standard", "inference": "bootstrap"}
SLOTS = ("search", "scorer", "discoverer", "orienter", "adjustment", "estimator", "independence", *DEFAULTS)


@hookspec(firstresult=True)
def htefs_scorer(name: str) -> Callable[..., protocols.Scorer]:
    """A loss for predicted effects on held-out rows."""


@hookspec(firstresult=True)
def htefs_search(name: str) -> Callable[..., protocols.Search]:
    """Picks columns, given a function that scores subsets."""


@hookspec(firstresult=True)
def htefs_discoverer(name: str) -> Callable[..., protocols.Discoverer]:
    """Finds a node's neighbours, oriented where it can tell."""


@hookspec(firstresult=True)
def htefs_orienter(name: str) -> Callable[..., protocols.Orienter]:
    """Gives the direction of one edge, or abstains."""


@hookspec(firstresult=True)
def htefs_adjustment(name: str) -> Callable[..., protocols.AdjustmentRule]:
    """Reads the columns to keep from a graph."""


@hookspec(firstresult=True)
def htefs_estimator(name: str) -> Callable[..., protocols.Estimator]:
    """Fits the effect, with intervals where the method has them."""


@hookspec(firstresult=True)
def htefs_independence(name: str) -> Callable[..., protocols.Independence]:
    """A conditional independence test."""


@hookspec(firstresult=True)
def htefs_stage(name: str) -> Callable[..., Stage]:
    """One step from a selection to a narrower one."""


@hookspec(firstresult=True)
def htefs_dataset(name: str) -> Callable[..., protocols.Dataset]:
    """Draws tables to compare methods on."""


@hookspec(firstresult=True)
def htefs_recipe(name: str) -> Callable[..., Recipe]:
    """An order of stages, and a default plugin for each slot."""


@hookspec(firstresult=True)
def htefs_timing(name: str) -> Callable[..., protocols.Timing]:
    """One source of evidence on whether each column follows the treatment."""


@hookspec(firstresult=True)
def htefs_metric(name: str) -> Callable[..., Metric]:
    """A number for one run of a study."""


@hookspec(firstresult=True)
def htefs_analysis(name: str) -> Callable[..., Analysis]:
    """A finding about a result, which is a section of the report."""


@hookspec(firstresult=True)
def htefs_design(name: str) -> Callable[..., Design]:
    """Recasts a study as it was run, with dropout, censoring or the like, as an ordinary problem."""


@hookspec(firstresult=True)
def htefs_featurizer(name: str) -> Callable[..., Featurizer]:
    """Makes the statistical choices in encoding a column."""


@hookspec(firstresult=True)
def htefs_inference(name: str) -> Callable[..., Inference]:
    """Gives a fitted effect model an average and intervals."""


@hookspec(firstresult=True)
def htefs_monitor(name: str) -> Callable[..., Monitor]:
    """Tells whether new rows are like the fitted ones."""


@hookspec(firstresult=True)
def htefs_significance(name: str) -> Callable[..., Significance]:
    """Says which methods of a study differ."""


@hookspec(firstresult=True)
def htefs_reader(name: str) -> Callable[..., Reader]:
    """Reads a table from the files whose suffix is its name."""


@hookspec(firstresult=True)
def htefs_command(name: str) -> click.Command:
    """A subcommand of `htefs`. The hook returns the click command itself."""
