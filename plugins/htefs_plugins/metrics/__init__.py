"""What a study measures of each run."""
