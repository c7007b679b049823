"""The parameters that the tree estimators have in common."""

from typing import Any

from attrs import field, validators


def create_adjust_field() -> Any:
    return field(default="auto", validator=validators.in_(("auto", "weights", "augmented", "none")))
