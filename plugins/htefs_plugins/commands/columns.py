"""Converts the flags that name columns to the arguments of a fit."""

from collections.abc import Collection, Hashable, Iterable, Mapping
from typing import Any

import pandas as pd

from htefs_core.errors import InputError
from htefs_plugins.tables.encoding.declarations import match_columns, resolve_declared_timing
from htefs_plugins.tables.frames import find_column, is_outcome_label
from htefs_plugins.tables.readers.reading import Source

MAY_BE_FEATURES = ("weights", "groups")
"""These columns are also features if they are declared pre-treatment."""


def split_names(values: Iterable[str], labels: Collection[Hashable] = ()) -> list[str]:
    """Commas separate names, unless the whole value is a column's name."""
    return [name for value in values for name in ([value] if value in labels else value.split(",")) if name.strip()]


def pick_columns(
    table: pd.DataFrame, flags: Mapping[str, Any], vector_flags: Iterable[str]
) -> tuple[pd.DataFrame, dict[str, Any], dict[str, Any]]:
    """Return the feature table, the vectors by flag name, and the options that name columns."""
    labels = list(table.columns)
    named = {flag: flags[flag] for flag in vector_flags if flags[flag] is not None}
    vectors = {"event": named.pop("event")} if is_outcome_label(named.get("event"), labels) else {}
    vector_labels = {flag: find_column(name, labels, f" (--{flag})") for flag, name in named.items()}
    vectors |= (propensities := _read_propensity_flags(table, flags["propensity"]))
    names_by_flag = {
        flag: split_names(flags[flag], labels) for flag in ("pre", "post", "adjust", "ignore", "only", "by")
    }
    names_by_flag["categorical"] = split_names(flags["categorical"], labels)
    listed = {flag: match_columns(names, labels, f" (--{flag})") for flag, names in names_by_flag.items()}
    exact = {flag: [label for label, is_exact in matches.items() if is_exact] for flag, matches in listed.items()}
    _reject_conflicting_flags(vector_labels, exact)

    declared = {*exact["pre"], *exact["adjust"], *exact["post"], *exact["by"]}
    selected = {*listed["only"], *declared} if listed["only"] else set(labels)
    propensity_labels = [column.name for column in propensities.values() if isinstance(column, pd.Series)]
    selected -= {*vector_labels.values(), *listed["ignore"], *propensity_labels} - declared
    used = [label for label in labels if label in selected]
    features = table[used].astype({label: "category" for label in listed["categorical"] if label in selected})
    timing = resolve_declared_timing(names_by_flag["pre"], names_by_flag["post"], names_by_flag["adjust"], labels)
    options: dict[str, Any] = {
        flag: [label for label in used if label in matches]
        for flag, matches in zip(("pre", "post", "adjust"), timing, strict=True)
    }
    options["by"] = [label for label in listed["by"] if label in selected]
    options["missing"] = parse_missing_flags(flags["missing"], labels, {*used, *vector_labels.values()})
    return features, vectors | {flag: table[label] for flag, label in vector_labels.items()}, options


def restore_category_spellings(table: pd.DataFrame, source: Source, categorical: Iterable[str]) -> pd.DataFrame:
    """Read the `categorical` columns again as text where parsing merged codes such as 250.1 and 250.10."""
    labels = list(table.columns)
    for label in match_columns(split_names(categorical, labels), labels, " (--categorical)"):
        if table[label].dtype.kind == "f" and (table[label] % 1 > 0).any():
            cells = pd.concat([piece().cells[label].to_pandas() for piece in source.read_pieces()], ignore_index=True)
            texts = cells.astype("str").str.strip().str.replace(",", ".").where(table[label].notna())
            if texts.nunique() > table[label].nunique():
                table[label] = texts
    return table


def parse_missing_flags(
    values: Iterable[str], labels: Collection[Hashable], used_labels: Collection[Hashable]
) -> dict[str, list[str]] | None:
    """Convert each COLUMNS=VALUES to an item of `missing`. VALUES alone apply to all columns; "none" means no code."""
    missing: dict[str, list[str]] = {}
    for value in values:
        names, _, codes = value.rpartition("=")
        for name in split_names([names or "*"], labels):
            if any(label in used_labels for label in match_columns(name, labels, " (--missing)")):
                missing.setdefault(name, []).extend([] if codes == "none" else split_names([codes]))
    return missing or None


def _read_propensity_flags(table: pd.DataFrame, values: Iterable[str]) -> dict[str, Any]:
    """Convert each [ARM=]COLUMN or [ARM=]NUMBER to a vector, under the role that `HTEFS.fit` gives it."""
    vectors: dict[str, Any] = {}
    for value in values:
        arm, _, source = ("", "", value) if value in table.columns else value.rpartition("=")
        role = f"propensity of {arm}" if arm else "propensity"
        if role in vectors or (vectors and "propensity" in {role, *vectors}):
            raise InputError("Give --propensity once for the treated arm, or once for each arm as ARM=COLUMN.")
        is_number = source not in table.columns and source.replace(".", "", 1).isdecimal()
        vectors[role] = float(source) if is_number else table[find_column(source, table.columns, " (--propensity)")]
    return vectors


def _reject_conflicting_flags(vector_labels: dict[str, Hashable], listed: dict[str, list[Hashable]]) -> None:
    uses = [(flag, label) for flag in ("pre", "post", "adjust", "ignore", "by") for label in listed[flag]]
    earlier = ("pre", "adjust", "by")
    compatible = [{first_flag, second_flag} for first_flag in (*MAY_BE_FEATURES, *earlier) for second_flag in earlier]
    compatible += [{"by", "post"}, *({first_flag, "ignore"} for first_flag in MAY_BE_FEATURES)]
    first: dict[Hashable, str] = {}
    for flag, label in [*vector_labels.items(), *uses]:
        if first.setdefault(label, flag) != flag and {first[label], flag} not in compatible:
            raise InputError(
                f"The column {label!r} is given to both --{first[label]} and --{flag}. It can only be one."
            )
