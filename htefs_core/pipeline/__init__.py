"""Assembly of a recipe, the fit, and the analyses of its result."""
