"""Hook specifications, protocols, the registry, and validation of what plugins return."""
