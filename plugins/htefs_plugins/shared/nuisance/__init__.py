"""Cross-fitted propensities, outcome predictions and doubly robust scores, fitted once for all who ask."""

from htefs_plugins.shared.variance import Mean

from .choices import check_nuisance, check_optional_nuisance, nuisance_models
from .folds import checked_folds, nuisance_folds
from .means import mean_of
from .nuisances import Nuisances
from .overlap import propensity_bounds
from .scores import ArmScores, Scores, compute_aipw_scores, doubly_robust

__all__ = [
    "ArmScores",
    "Mean",
    "Nuisances",
    "Scores",
    "check_nuisance",
    "check_optional_nuisance",
    "checked_folds",
    "compute_aipw_scores",
    "doubly_robust",
    "mean_of",
    "nuisance_folds",
    "nuisance_models",
    "propensity_bounds",
]
