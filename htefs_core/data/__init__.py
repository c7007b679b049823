"""The values that flow from a table to a result."""
