"""Reads a table with its codebook, for the datasets `file` and `planted`."""

import json
import tomllib
from collections.abc import Hashable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd
from attrs import converters, define, field, frozen, validators

from htefs_core import InputError, find_columns, read_table

CODEBOOK_READERS = {".json": json.loads, ".toml": tomllib.loads}


def _convert_to_tuple(names: Sequence[str] | str) -> tuple[str, ...]:
    return (names,) if isinstance(names, str) else tuple(names)


@frozen(eq=False)
class DescribedTable:
    """A table's columns by their role in the study. `features.attrs` has the descriptions."""

    features: pd.DataFrame
    treatment: pd.Series | None
    outcome: pd.Series
    post: frozenset[Hashable] | None


@define(eq=False)
class TableSource:
    """The parameters that name a table and its columns. Any that is omitted may come from the codebook."""

    path: Path = field(converter=Path)
    treatment: str | None = None
    outcome: str | None = None
    post: Sequence[str] | None = field(default=None, converter=converters.optional(_convert_to_tuple))
    ignore: Sequence[str] = field(default=(), converter=_convert_to_tuple)
    sheet: str | None = field(default=None, kw_only=True)
    pre: Sequence[str] | None = field(default=None, converter=converters.optional(_convert_to_tuple), kw_only=True)
    descriptions: Mapping[str, str] | None = field(
        default=None, validator=validators.optional(validators.instance_of(dict)), kw_only=True
    )
    codebook: Path | None = field(default=None, converter=converters.optional(Path), kw_only=True)

    @property
    def members(self) -> dict[str, dict[str, Path]]:
        """For a directory of studies: each table that has a codebook of the same name."""
        files = sorted(self.path.iterdir()) if self.path.is_dir() else []
        codebooks = {path.stem: path for path in files if path.suffix in CODEBOOK_READERS}
        members: dict[str, dict[str, Path]] = {}
        for path in (path for path in files if path.suffix not in CODEBOOK_READERS):
            name = Path(path.name.removesuffix(".gz")).stem
            if name in members:
                raise InputError(f"{codebooks[name]} could describe {members[name]['path'].name} or {path.name}.")
            if name in codebooks:
                members[name] = {"path": path, "codebook": codebooks[name]}
        return members

    def build_directory_error(self) -> InputError:
        return InputError(f"{self.path} is a directory of studies. Name one of them, or run `htefs compare`.")

    def read(self) -> DescribedTable:
        codebook_entries = self._read_codebook()
        arguments = {key: getattr(self, key) for key in ("treatment", "outcome", "pre", "post")}
        settings = codebook_entries | {key: value for key, value in arguments.items() if value is not None}
        settings["ignore"] = (*_convert_to_tuple(codebook_entries.get("ignore", ())), *self.ignore)
        if "outcome" not in settings:
            raise InputError("Name the outcome's column, as `outcome` or in a codebook.")
        table = read_table(self.path, self.sheet, unlabelled=[settings["outcome"]])

        def resolve_columns(key: str) -> list[Hashable]:
            return list(find_columns(_convert_to_tuple(settings.get(key, ())), dict(table.items()), f" (in {key})"))

        treatment, outcome = next(iter(resolve_columns("treatment")), None), resolve_columns("outcome")[0]
        if treatment == outcome:
            raise InputError(f"The treatment and the outcome are both {treatment!r}.")
        pre, post = resolve_columns("pre"), resolve_columns("post")
        for label in set(pre) & set(post):
            raise InputError(f"{label!r} is both in pre and in post.")
        excluded = {treatment, outcome, *resolve_columns("ignore")}
        timed = {*pre, *post} if {"pre", "post"} <= settings.keys() else set(table)
        features = table[[label for label in table if label in timed - excluded]]
        descriptions = {
            **table.attrs.get("descriptions", {}),
            **codebook_entries.get("labels", {}),
            **(self.descriptions or {}),
        }
        features.attrs = {**table.attrs, "descriptions": descriptions}
        post_treatment = frozenset(post if "post" in settings else set(features) - set(pre)) & frozenset(features)
        arms = None if treatment is None else table[treatment]
        if arms is not None and "treated_values" in codebook_entries:
            arms = _binarize_treatment(arms, codebook_entries["treated_values"])
        return DescribedTable(
            features, arms, table[outcome], post_treatment if settings.keys() & {"pre", "post"} else None
        )

    def _read_codebook(self) -> dict[str, Any]:
        if self.codebook is None:
            return {}
        if self.codebook.suffix not in CODEBOOK_READERS:
            raise InputError(f"A study's codebook is a .json or a .toml file, but it is {self.codebook.name}.")
        try:
            codebook_entries = CODEBOOK_READERS[self.codebook.suffix](self.codebook.read_text(encoding="utf-8-sig"))
        except ValueError as error:
            raise InputError(f"Cannot read {self.codebook}: {error}") from error
        if not isinstance(codebook_entries, dict) or not isinstance(codebook_entries.get("labels", {}), dict):
            raise InputError(f"{self.codebook} must be a table of keys, with a table of descriptions as its `labels`.")
        return codebook_entries


def _binarize_treatment(treatment: pd.Series, treated_values: Sequence[Any]) -> pd.Series:
    """Return 1 for the listed values, and 0 for any other."""
    is_treated = treatment.isin(treated_values)
    if not is_treated.any():
        raise InputError(f"{treatment.name!r} has none of the codebook's treated_values, {treated_values}.")
    return is_treated.astype(float).where(treatment.notna())
