"""The methods that ship with htefs: a directory per kind, a file per method."""
