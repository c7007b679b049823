"""The plan: a TOML file with all that a fit was told and all that it guessed, for a person to correct and repeat."""
