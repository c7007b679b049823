"""Treats a block of columns that share latent factors as one pre-treatment unit."""

from collections.abc import Mapping

from attrs import evolve

from htefs_core import Problem, Selection
from htefs_plugins.shared.regression.balance import compute_design_effect, compute_imbalance
from htefs_plugins.shared.regression.factors import MIN_BLOCK_SIZE, Block
from htefs_plugins.shared.sampling import subsample_problem

MAX_ROW_COUNT = 20_000
MAX_MEMBER_P_POST = 0.35
# In standard errors.
MAX_FACTOR_IMBALANCE = 4.0


def find_pre_treatment_block(problem: Problem, p_post: Mapping[int, float]) -> Block | None:
    """Follow-up columns share factors too, so those with any sign of being post-treatment are excluded."""
    candidates = problem.pre | {node for node, probability in p_post.items() if probability < MAX_MEMBER_P_POST}
    if len(candidates) < MIN_BLOCK_SIZE:
        return None
    sample = subsample_problem(problem, MAX_ROW_COUNT)
    block = Block.from_candidates(sample, candidates)
    if block and problem.randomized:
        factors = block.compute_scores(sample.matrix(block.members)).T
        imbalance = max(abs(compute_imbalance(factor, sample.treatment)) for factor in factors)
        return block if imbalance < MAX_FACTOR_IMBALANCE * compute_design_effect(sample) ** 0.5 else None
    return block


def explain_block(selection: Selection, block: Block) -> Selection:
    count, factors = len(block.members), f"{block.size} hidden factor" + "s" * (block.size > 1)
    note = (
        f"{count:,} columns are mixtures of {factors}, as an embedding's are. They are taken together, as measured"
        " before the treatment."
    )
    reason = f"is one of {count:,} columns that matter only through their {factors}"
    verdicts = {node: evolve(selection.verdicts[node], reason=reason) for node in block.members}
    return evolve(
        selection, notes=(*selection.notes, note), verdicts={**selection.verdicts, **verdicts}, bundled=block.members
    )
