"""Columns that determine the treatment, so that adjusting for them leaves no overlap."""

from collections.abc import Sequence

import numpy as np

from htefs_core import TREATMENT, Array, InputError, Problem, Role, Selection, Verdict
from htefs_plugins.shared.dose import has_dose
from htefs_plugins.shared.names import extract_words
from htefs_plugins.shared.sampling import subsample_problem

from ..names.lexicon import load_lexicon
from ..names.table import may_be_stratum, parse_table
from .combination import CombinedEvidence

MAX_ROW_COUNT = 20_000
# The evidence from names, or from an external source, that such a column is no confounder.
MIN_POST_LOG_ODDS = 1.0
# Among more groups than this, randomization does not separate the arms on a covariate.
MAX_CHANCE_GROUP_COUNT = 30
ARM_WORDS = {"arm", "treat", "treatment", "trt", "condition", "variant"}


def find_treatment_sources(problem: Problem, selection: Selection, evidence: CombinedEvidence) -> dict[int, Verdict]:
    """The columns from which the treatment was derived. Raises `InputError` if any other column determines it.

    The data cannot tell such a column from the running variable of a cutoff, or from a cluster, so names must.
    """
    if has_dose(problem):  # its arms are only a coarsening
        return {}
    sample, verdicts = subsample_problem(problem, MAX_ROW_COUNT), {}
    for node in selection.kept:
        if not determines_treatment(sample.values(node), sample.treatment == 1, problem.columns[node].codes is None):
            continue
        if problem.randomized and problem.groups is not None and problem.groups.max() < MAX_CHANCE_GROUP_COUNT:
            verdicts[node] = Verdict("unusable", "separates the arms, as it can by chance among few randomized groups")
            continue
        is_post = node not in problem.pre and evidence.get_knowledge_log_odds(node) >= MIN_POST_LOG_ODDS
        if node in problem.adjust or not (is_post or _is_named_like_treatment(problem, node)):
            name = problem.label(node)
            raise InputError(
                f"`{name}` wholly decides the treatment: none of its values occurs in both arms. If the treatment was"
                f" derived from it, or it was measured later, leave it out with post= (--post {name}). If whole groups"
                f" were assigned by it, pass it as groups= (--groups {name}). If a cutoff on it assigned the treatment,"
                " there is no overlap, and the study needs a regression discontinuity analysis."
            )
        role: Role = "unusable" if node in problem.pre else "post-treatment"
        verdicts[node] = Verdict(role, "part of the treatment, which is derived from its values")
    return verdicts


def _is_named_like_treatment(problem: Problem, node: int) -> bool:
    """As `price` is like `price_band`, and `educ` like `college`. A site's name may be in the treatment's too."""
    texts = parse_table(problem)
    column, treatment = texts[node], texts[TREATMENT]
    categories = [{mention.category for mention in text.mentions} for text in (column, treatment)]
    shared_categories = {category.name for category in set.intersection(*categories) if not category.is_marker}
    if may_be_stratum(column) and "age" not in shared_categories:
        return False
    words = extract_words(column.label)
    is_cited = column.stem and words <= extract_words(problem.description(TREATMENT))
    return bool(shared_categories or is_cited or words & ARM_WORDS or _share_word(column.stem, treatment.stem))


def _share_word(stem: Sequence[str], other_stem: Sequence[str]) -> bool:
    """Whether a specific word of one is in the other, or starts a longer word there, as `cost` does `lcost`."""
    specific = filter(load_lexicon(for_names=True).is_specific, other_stem)
    pairs = (sorted((word, other), key=len) for other in specific for word in stem)
    return any(long.find(short) in (0, 1) and len(short) > (1 if short == long else 2) for short, long in pairs)


def determines_treatment(values: Array, is_treated: Array, is_ordered: bool) -> bool:
    """Whether a set of levels, or a cutoff, selects exactly the treated rows.

    A strong effect also separates the arms, but leaves continuous values thinning out towards an empty interval.
    """
    treated, control = values[is_treated], values[~is_treated]
    if not is_ordered:
        return not np.isin(treated, control).any()
    if treated.max() >= control.min() and control.max() >= treated.min():
        return False
    lower, upper = sorted((treated, control), key=np.min)
    if len(np.unique(values)) < len(values) / 5:
        return True
    distances = (upper.min() - lower, upper - lower.max())
    return any(np.quantile(side, 0.1) < 0.3 * np.median(side) for side in distances)
