"""Builders of sqlglot expressions. Text enters a query only through these nodes, which sqlglot quotes."""

from collections.abc import Iterable, Sequence
from itertools import count

from attrs import define, field
from sqlglot import exp

type Expression = exp.Expr


@define
class Layers:
    """Named intermediate values, in nested SELECTs, so that none is computed or written twice."""

    layers: list[dict[str, Expression]] = field(factory=list)
    _depths: dict[str, int] = field(factory=dict)
    _numbers: count = field(factory=count)

    def define_value(self, stem: str, expression: Expression) -> Expression:
        """Add `expression` to the first layer above those that it reads, and return a reference to it."""
        name = f"_htefs_{stem}_{next(self._numbers)}"
        depth = max((self._depths[other] + 1 for other in _find_references(expression)), default=0)
        self.layers += [{}] * (depth == len(self.layers))
        self.layers[depth][name], self._depths[name] = expression, depth
        return exp.column(name)

    def select_layers(self, outputs: Iterable[Expression]) -> list[dict[str, Expression]]:
        """The layers, from the innermost, with only the values that `outputs` depend on."""
        needed, layers = set().union(*map(_find_references, outputs)), list[dict[str, Expression]]()
        for layer in reversed(self.layers):
            if used := {name: expression for name, expression in layer.items() if name in needed}:
                layers.insert(0, used)
                needed = needed.union(*map(_find_references, used.values()))
        return layers


def build_number(value: float) -> Expression:
    """With an exponent, so that no engine reads it as an integer or as a fixed-point decimal."""
    text = repr(abs(float(value)))
    literal = exp.Literal(this=text if "e" in text else f"{text}e0", is_string=False)
    return exp.Neg(this=literal) if value < 0 else literal


def build_case(branches: Iterable[tuple[Expression, Expression]], default: Expression) -> Expression:
    ifs = [exp.If(this=condition.copy(), true=value.copy()) for condition, value in branches]
    return exp.Case(ifs=ifs, default=default.copy()) if ifs else default


def build_sum(terms: Sequence[Expression]) -> Expression:
    """As a balanced tree: SQLite and DuckDB limit an expression's depth."""
    if len(terms) <= 8:
        total = terms[0].copy()
        for term in terms[1:]:
            total = exp.Add(this=total, expression=term.copy())
        return total
    return build_sum(terms[: len(terms) // 2]) + build_sum(terms[len(terms) // 2 :])


def build_greatest(first: Expression, *others: Expression) -> Expression:
    return _build_extreme(exp.Greatest, first, others)


def build_least(first: Expression, *others: Expression) -> Expression:
    return _build_extreme(exp.Least, first, others)


def build_clip(value: Expression, low: float, high: float) -> Expression:
    return build_least(build_greatest(value, build_number(low)), build_number(high))


def _build_extreme(function: type[exp.Func], first: Expression, others: Sequence[Expression]) -> Expression:
    """No argument may be NULL: engines differ on that."""
    if not others:
        return first
    return function(this=first.copy(), expressions=[other.copy() for other in others], ignore_nulls=True)


def _find_references(expression: Expression) -> set[str]:
    """The intermediate values that it reads. The table's own columns are qualified."""
    return {column.name for column in expression.find_all(exp.Column) if not column.table}
