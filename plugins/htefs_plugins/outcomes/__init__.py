"""Several outcomes of one study, and ratios of them, on one scorecard."""
