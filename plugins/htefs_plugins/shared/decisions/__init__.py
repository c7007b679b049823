"""Statistics that the decision analyses share. Each solves the effect's score under other weights."""

from .arms import ArmScores, Refits, compute_arm_scores, predict_arm_effects
from .limits import (
    adjust_p_values,
    compute_effect_scores,
    compute_interval_widening,
    find_baseline_node,
    get_mean_range,
    has_arm_means,
    restore_recorded_outcome,
)
from .strata import CONTROL, EFFECT, TREATED, Strata

__all__ = [
    "CONTROL",
    "EFFECT",
    "TREATED",
    "ArmScores",
    "Refits",
    "Strata",
    "adjust_p_values",
    "compute_arm_scores",
    "compute_effect_scores",
    "compute_interval_widening",
    "find_baseline_node",
    "get_mean_range",
    "has_arm_means",
    "predict_arm_effects",
    "restore_recorded_outcome",
]
