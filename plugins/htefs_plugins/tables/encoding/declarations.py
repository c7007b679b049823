"""Resolves the user's declarations about columns: timing, by name or pattern, and descriptions."""

from collections.abc import Collection, Hashable, Iterable, Mapping
from fnmatch import fnmatchcase
from typing import Any

from htefs_core.errors import InputError

from ..frames import find_column, normalize_label


def match_columns(names: Any, labels: Collection[Hashable], purpose: str) -> dict[Hashable, bool]:
    """Map each column that `names` matches to True for an exact name, or False for a pattern."""
    if names is None:
        return {}
    is_exact: dict[Hashable, bool] = {}
    for name in [names] if isinstance(names, str) or not isinstance(names, Iterable) else names:
        if not isinstance(name, str) or name in labels or not {"*", "?"} & set(name):
            is_exact[find_column(name, labels, purpose)] = True
            continue
        pattern = name.strip().casefold().replace("[", "[[]")
        matches = [label for label in labels if fnmatchcase(str(label).casefold(), pattern)]
        if not matches:
            raise InputError(f"No column matches the pattern {name!r}{purpose}.")
        is_exact = dict.fromkeys(matches, False) | is_exact
    return is_exact


def resolve_declared_timing(
    pre: Any, post: Any, adjust: Any, labels: Collection[Hashable]
) -> tuple[set[Hashable], set[Hashable], set[Hashable]]:
    """Return the pre-treatment, post-treatment and adjustment columns. An exact name overrides a pattern."""
    before, after, adjusted = (
        match_columns(names, labels, f" (in {option})")
        for option, names in (("pre", pre), ("post", post), ("adjust", adjust))
    )
    for option, earlier in (("pre", before), ("adjust", adjusted)):
        for label in [label for label in earlier if label in after]:
            if earlier[label] == after[label]:
                raise InputError(f"The column {label!r} is in both {option} and post. It can only be one of the two.")
            del (after if earlier[label] else earlier)[label]
    return {*before, *adjusted}, set(after), set(adjusted)


def validate_descriptions(descriptions: Any, labels: Iterable[Hashable] = ()) -> dict[Hashable, str]:
    """A codebook may describe columns that the table lacks, leave some blank, and differ from `labels` in case."""
    if descriptions is None:
        return {}
    if not isinstance(descriptions, Mapping) and not hasattr(descriptions, "items"):
        raise InputError(f"descriptions must be a dict from a column's name to its text, but it is {descriptions!r}.")
    texts = {label: text.strip() for label, text in descriptions.items() if isinstance(text, str) and text.strip()}
    normalized = {normalize_label(label): text for label, text in texts.items()}
    return {
        label: normalized[normalize_label(label)] for label in labels if normalize_label(label) in normalized
    } | texts
