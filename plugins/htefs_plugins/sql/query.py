"""Assembles the query."""

from collections.abc import Callable, Mapping

from sqlglot import ErrorLevel, exp

from htefs_core import InputError, Rule, Scoring
from htefs_core.errors import suggest_choices
from htefs_plugins.tables.writers.predictions import format_arm_column

from .effects import define_effect
from .expressions import Expression, Layers
from .features import SOURCE, Features
from .policy import ROW_NUMBER, build_recommendation, uses_row_number


def build_query(scoring: Scoring, rule: Rule | None, table: str, dialect: str) -> str:
    """One SELECT of the columns of `table`, each arm's effect and, with a `rule`, the recommended arm.

    Dots in `table` separate the catalog, the schema and the name.
    """
    dialect = dialect.lower().replace("postgresql", "postgres")
    if dialect not in DIALECTS:
        raise InputError(f"The dialect {dialect!r} is not supported. {suggest_choices(dialect, DIALECTS)}")
    layers = Layers()
    # As in a model file, the query holds no label that few rows shared.
    encoder, reader = scoring.encoder.from_data(scoring.encoder.to_data(scoring.kept)), Features(layers, dialect)
    features = [
        feature
        for node in scoring.kept
        for feature in reader.define_features(encoder.labels[node], encoder.codecs[node])
    ]
    effects = [define_effect(layers, predictor.effects, features) for predictor in scoring.predictors]
    names = [format_arm_column("effect", arm, scoring.arms) for arm in scoring.arms[1:]]
    outputs, source = dict(zip(names, effects, strict=True)), _build_table_reference(table)
    if rule:
        outputs["recommended"] = build_recommendation(layers, rule, effects, scoring.arms)
        if uses_row_number(rule):
            row_number = exp.Window(this=exp.RowNumber()).as_(ROW_NUMBER)
            source = exp.select("*", row_number).from_(source).subquery(SOURCE)
    query = DIALECTS[dialect](layers, outputs, source)
    return query.sql(dialect, pretty=True, max_text_width=120, copy=False, unsupported_level=ErrorLevel.RAISE)


def _select_with_exclusion(layers: Layers, outputs: Mapping[str, Expression], source: Expression) -> exp.Select:
    """For engines whose * can leave out the intermediate values."""
    used = layers.select_layers(outputs.values())
    for layer in used:
        source = exp.select("*", *_alias_values(layer)).from_(source, copy=False).subquery(SOURCE, copy=False)
    star = exp.Star(except_=[exp.column(name) for layer in used for name in layer])
    return exp.select(star, *_alias_values(outputs, quoted=True)).from_(source, copy=False)


def _select_with_subqueries(layers: Layers, outputs: Mapping[str, Expression], source: Expression) -> exp.Select:
    """For other engines: a correlated subquery for each output.

    Its layers are common table expressions, since nested ones overflow the parser's stack in SQLite before 3.46.
    """
    subqueries = {}
    for name, output in outputs.items():
        query, used = exp.select(output), layers.select_layers([output])
        for depth, layer in enumerate(used):
            select = exp.select(*["*"] * (depth > 0), *_alias_values(layer), copy=False)
            select = select.from_(f"layer_{depth - 1}", copy=False) if depth else select
            # LIMIT stops the planner from inlining a value at each of its uses.
            query.with_(f"layer_{depth}", select.limit(1, copy=False), copy=False)
        subqueries[name] = query.from_(f"layer_{len(used) - 1}", copy=False).subquery(copy=False)
    return exp.select("*", *_alias_values(subqueries, quoted=True)).from_(source, copy=False)


def _alias_values(values: Mapping[str, Expression], quoted: bool = False) -> list[Expression]:
    return [exp.Alias(this=value.copy(), alias=exp.to_identifier(name, quoted)) for name, value in values.items()]


def _build_table_reference(table: str) -> Expression:
    parts = table.split(".")
    if len(parts) > 3 or not all(parts):
        raise InputError(f"table must be NAME, SCHEMA.NAME or CATALOG.SCHEMA.NAME, but it is {table!r}.")
    catalog, schema = [None, None, *parts[:-1]][-2:]
    return exp.table_(parts[-1], schema, catalog, quoted=True).as_(SOURCE, table=True)


DIALECTS: dict[str, Callable[[Layers, Mapping[str, Expression], Expression], exp.Select]] = {
    **dict.fromkeys(["sqlite", "postgres"], _select_with_subqueries),
    **dict.fromkeys(["duckdb", "snowflake", "databricks"], _select_with_exclusion),
}
