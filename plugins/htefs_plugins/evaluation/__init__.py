"""Evaluates a fitted model, with no refit, on new rows that have a treatment and an outcome."""

from .measures import Evaluation, evaluate_model

__all__ = ["Evaluation", "evaluate_model"]
