"""Sources of evidence on timing."""
