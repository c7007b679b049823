"""Numbers, columns and their values in the user's terms, for the sentences of a finding. All of it is plain text."""

import math
import re
from collections.abc import Hashable, Iterable
from typing import TYPE_CHECKING

from htefs_plugins.shared.plurals import count as count
from htefs_plugins.tables.limits import MIN_NAMED_ROWS

if TYPE_CHECKING:
    from htefs_core.data.result import Result

MIN_DISPLAYED_ROWS = MIN_NAMED_ROWS
"""A label or a value that fewer rows share could identify someone, so it is never shown."""
RARE = "(a rare value)"

_OPAQUE_NAME = re.compile(r"(?:[a-z]{0,2}|var|col|column|item|field|feature)[ _.]?\d+(?:[_.]?[a-z]|[_.]\d+)*", re.I)
_MAX_DESCRIPTION_LENGTH = 60


def number(value: float, scale: float | None = None, signed: bool = False) -> str:
    """`value` with the decimals that show three digits of `scale`, which by default is the value itself."""
    size = abs(value if scale is None else scale) or abs(value)
    if not math.isfinite(value) or size == 0:
        return f"{abs(value) if value == 0 else value:g}"
    sign = "+" if signed else ""
    if not 1e-5 <= size < 1e12:
        return f"{value:{sign}.2e}"
    decimals = max(0, 2 - math.floor(math.log10(size)))
    return f"{value:{sign},.{decimals}f}" if round(value, decimals) else f"{0:.{decimals}f}"


def percent(share: float, signed: bool = False) -> str:
    """A share as a percentage, with enough decimals to tell it from 0% and from 100%."""
    distance_to_bound = min(abs(share), abs(1 - share)) or 1
    return f"{number(100 * share, min(max(1000 * distance_to_bound, 0.1), 100), signed)}%"


def p_value(p: float) -> str:
    """Such as "0.42", "0.013" or "< 0.001"."""
    return "< 0.001" if p < 0.001 else f"{p:.3f}" if p < 0.1 else f"{p:.2f}"


def effect(result: Result, value: float, signed: bool = False) -> str:
    """An effect, to the same decimals as the average effect and its interval."""
    sizes = (
        abs(estimate)
        for comparison in (result.whole or result).comparisons
        for estimate in (comparison.ate, *comparison.ate_interval())
    )
    return number(value, max(filter(math.isfinite, sizes), default=None), signed)


def interval(result: Result, low: float, high: float) -> str:
    """Such as "2.51 to 4.40"."""
    return "unbounded" if math.isinf(low) and math.isinf(high) else f"{effect(result, low)} to {effect(result, high)}"


def format_role(role: str) -> str:
    """What readers call a column's role. A covariate is no "instrument" in the sense of instrumental variables."""
    return "treatment-only" if role == "instrument" else role


def names(labels: Iterable[Hashable], most: int = 6, quote: str = "") -> str:
    """Such as "a, b and c", or "a, b and 4 more". The report sets a name between backticks as code."""
    texts = [f"{quote}{label}{quote}" for label in labels]
    if len(texts) > most:
        texts[most - 1 :] = [f"{len(texts) - most + 1} more"]
    return " and ".join([", ".join(texts[:-1]), texts[-1]]) if len(texts) > 1 else "".join(texts)


def printable(text: str) -> str:
    """With line breaks and escape codes spelt out, so that a name cannot move the cursor or colour the terminal."""
    return "".join(char if char.isprintable() or char == "\xa0" else ascii(char)[1:-1] for char in text)


def column(result: Result, node: int) -> str:
    """What to call a column, the treatment or the outcome. Its description stands in for a name such as `v1`."""
    problem = result.problem
    label, description = str(problem.label(node)), " ".join(problem.description(node).split()).rstrip(".")
    if not description or not _OPAQUE_NAME.fullmatch(label):
        return label
    description = description.lower() if description.isupper() else description
    is_shared = sum(problem.description(other) == problem.description(node) for other in problem.nodes) > 1
    if len(description) > _MAX_DESCRIPTION_LENGTH:
        return f"{description[:_MAX_DESCRIPTION_LENGTH].rsplit(' ', 1)[0]}… ({label})"
    return f"{description} ({label})" if is_shared else description


def columns(result: Result, nodes: Iterable[int], most: int = 6) -> str:
    """Several columns for a sentence, each between backticks, since a name such as "later" would read as a word."""
    return names((column(result, node) for node in nodes), most, quote="`")


def value(result: Result, node: int, amount: float) -> str:
    """A point on the scale of a continuous column, as the user would write it: a number or a date."""
    import numpy as np

    is_date = getattr(result.prepared.encoder.codecs[node], "is_date", False)
    if is_date:
        return str(np.datetime64(int(amount // 1), "D"))
    # Four digits may be years, which take no separator.
    problem = result.prepared.problem
    is_large = problem.memo(("is large", node), lambda: bool(np.abs(problem.values(node)).max() >= 10_000))
    return f"{amount:{',' * is_large}.12g}"


def level(result: Result, node: int, code: int) -> str:
    """What the user calls one of `problem.values(node)`, for a binary or categorical column. A rare one is masked."""
    import numpy as np

    from htefs_plugins.tables.encoding.codecs import NumberCodec

    problem, codec = result.prepared.problem, result.prepared.encoder.codecs[node]
    sizes = problem.memo(("level sizes", node), lambda: np.bincount(problem.values(node).astype(int)))
    if code >= len(sizes) or sizes[code] < MIN_DISPLAYED_ROWS:
        return RARE
    if isinstance(codec, NumberCodec):
        return value(result, node, codec.zero_and_one[code])
    return codec.levels[codec.table[:, 0].tolist().index(code) if codec.kind == "binary" else code]


def span(result: Result, node: int, low: float = -math.inf, high: float = math.inf) -> str:
    """The values of a continuous column that are at least `low` and under `high`: "under 40", "40 to 49", "50 or more".

    Pass round cuts, never a row's own value.
    """
    from htefs_plugins.tables.encoding.identifiers import are_integers

    is_date = getattr(result.prepared.encoder.codecs[node], "is_date", False)
    if math.isinf(low):
        return "any" if math.isinf(high) else f"{'before' if is_date else 'under'} {value(result, node, high)}"
    if math.isinf(high):
        return f"{value(result, node, low)} or {'later' if is_date else 'more'}"
    problem = result.prepared.problem
    if not problem.memo(("is whole", node), lambda: are_integers(problem.values(node)[~problem.gaps(node)])):
        return f"{value(result, node, low)} to under {value(result, node, high)}"
    ends = dict.fromkeys(value(result, node, end) for end in (math.ceil(low), math.ceil(high) - 1))
    return " to ".join(ends)


def quantity(result: Result) -> str:
    """What the effect is an effect on, such as "spend" or "the probability of death"."""
    from htefs_core.data.problem import OUTCOME

    outcome = column(result, OUTCOME)
    if result.prepared.quantity is not None:
        return result.prepared.quantity
    if result.prepared.event is not None:
        return f"the probability that {outcome} is {result.prepared.event}"
    return f"the probability of {outcome}" if result.problem.is_probability else outcome


def arm(result: Result, place: int = 1) -> str:
    """Such as "qsmk = 1", for the arm at a place in `result.prepared.arms`, where 0 is the control."""
    from htefs_core.data.problem import TREATMENT

    return f"{column(result, TREATMENT)} = {result.prepared.arms[place]}"


def arm_name(result: Result, value: object) -> str:
    """An arm's own label where that is a word, and otherwise such as "dose = 2"."""
    from htefs_core.data.problem import TREATMENT

    return str(value) if any(map(str.isalpha, str(value))) else f"{column(result, TREATMENT)} = {value}"


def sample(result: Result) -> str:
    """The rows behind the answer, and those that the average describes."""
    problem = result.problem
    if len(result.comparisons) > 1:
        sizes = [
            f"{int(comparison.problem.treatment.sum()):,} with {arm_name(result, comparison.prepared.treated)}"
            for comparison in result.comparisons
        ]
    else:
        sizes = [
            f"{int(problem.treatment.sum()):,} {'treated' if problem.get_vector('assigned') is None else 'offered'}"
        ]
    size = f"{problem.n_rows:,} rows ({', '.join(sizes)}, {int((problem.treatment == 0).sum()):,} control)"
    if "dose" in problem.states:
        size = f"{problem.n_rows:,} rows"
    if problem.groups is not None:
        size += f" in {count(int(problem.groups.max()) + 1, 'group')}"
    return f"From {size}. The {'' if problem.weights is None else 'weighted '}average describes {result.population}."
