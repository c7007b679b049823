"""Fits a saved model's rule to a budget on a file of new rows, which is streamed."""

from collections.abc import Hashable, Sequence
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from attrs import evolve

from htefs_core import Array, HasDoseResponse, InputError, Rule, Scoring, supports
from htefs_plugins.tables.readers.chunk import Chunk
from htefs_plugins.tables.writers.predictions import encode_features, read_rule_columns
from htefs_plugins.tables.writers.streaming import Scan

from .budget import fit_threshold, split_usage
from .terms import PolicyTerms, validate_spending_rule
from .ties import MAX_SAMPLE_ROW_COUNT, calibrate_tied_share, choose_tie_columns


def fit_rule_to_file(
    terms: PolicyTerms, saved_rule: Rule | None, scoring: Scoring, labels: Sequence[Hashable], scan: Scan
) -> Rule:
    """The rule under `terms`, with the costs and the direction of `saved_rule` as defaults. `labels` are the file's."""
    rule = _merge_terms(terms, saved_rule, scoring.arms, labels)
    if terms.budget is None and terms.spend is None:
        return rule
    if supports(scoring.predictors[0].effects, HasDoseResponse):
        raise InputError("--budget and --spend are not supported with a dose. Give a cost per unit with --cost.")
    effects, costs = map(np.concatenate, zip(*scan(partial(_score_chunk, scoring, rule)), strict=True))
    rule = fit_threshold(rule, terms.budget if terms.spend is None else terms.spend / len(effects), effects, costs)
    usage = split_usage(rule, effects, costs)[1]
    if not rule.tied_share or not usage.any():
        return rule
    tied = np.flatnonzero(usage)
    sampled = tied[:: len(tied) // MAX_SAMPLE_ROW_COUNT + 1]
    rule = choose_tie_columns(rule, pd.concat(scan(partial(_take_rows, sampled))), scoring.labels)
    hashes = np.concatenate(list(scan(partial(_hash_chunk, scoring, rule))))
    return calibrate_tied_share(rule, hashes[tied], usage[tied])


def _merge_terms(terms: PolicyTerms, saved: Rule | None, arms: Sequence[Any], labels: Sequence[Hashable]) -> Rule:
    if saved is None:
        return terms.build_rule(arms, labels)
    lower_is_better = terms.lower_is_better or saved.lower_is_better
    if (
        terms.budget is None
        and terms.spend is None
        and (saved.threshold or saved.tied_share or saved.price is not None)
    ):
        raise InputError(
            "The saved policy has a budget, and its threshold holds only for its own costs and direction. "
            "Give --budget or --spend too; --budget 1 sets no limit."
        )
    if terms.cost is not None:
        return evolve(terms, lower_is_better=lower_is_better).build_rule(arms, labels)
    if saved.price is not None and terms.spend is None:
        raise InputError(
            "The saved policy's costs are in money. Give --spend, or give --cost in the outcome's units with --budget."
        )
    price = None if terms.spend is None else 0.0
    return validate_spending_rule(Rule(saved.costs, lower_is_better, cost_columns=saved.cost_columns, price=price))


def _score_chunk(scoring: Scoring, rule: Rule, chunk: Chunk, first_row: int) -> tuple[Array, Array]:
    effects = scoring.effects(encode_features(scoring, chunk)[0])
    return effects, rule.read_costs(read_rule_columns(scoring, rule, chunk, first_row))


def _take_rows(rows: Array, chunk: Chunk, first_row: int) -> pd.DataFrame:
    start, stop = rows.searchsorted([first_row, first_row + len(chunk.cells)])
    return chunk.parse_columns().iloc[rows[start:stop] - first_row]


def _hash_chunk(scoring: Scoring, rule: Rule, chunk: Chunk, first_row: int) -> Array:
    return rule.hash_rows(read_rule_columns(scoring, rule, chunk, first_row))
