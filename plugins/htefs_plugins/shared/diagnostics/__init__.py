"""What several analyses share: bins of a column, rules made of them, the rows to examine, and least squares."""
