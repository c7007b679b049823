"""Statistics that the stage `timing` and its sources share."""
