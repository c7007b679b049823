"""One compiled tree grower, and the trees that are built on it."""

from .regressor import HonestRegressionTree

__all__ = ["HonestRegressionTree"]
