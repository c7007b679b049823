"""Counts in words, for the notes of reading as for findings."""


def count(amount: int, noun: str) -> str:
    """Such as "1 row" or "1,200 rows"."""
    return f"{amount:,} {noun}{'' if amount == 1 else 's'}"
