"""The keys of a study's config, and their valid values. A description completes the message "KEY must be ..."."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, StrictBool, StrictInt, StrictStr, ValidationError

from htefs_core.errors import InputError, suggest_choices

Count = Annotated[int, Field(strict=True, ge=1, description="a whole number from 1")]
Share = Annotated[float, Field(strict=True, gt=0, lt=1, description="a number between 0 and 1")]
Text = Annotated[str, Field(strict=True, pattern=r"\S", description="text")]
Tables = Annotated[Sequence[Mapping[str, Any]], Field(min_length=1, description="one or more tables in [[ ]]")]
Columns = Annotated[tuple[StrictStr | StrictInt, ...], Field(description="a list of column names")]

DEFAULT_REPEATS = 10
DEFAULT_VALIDATION_SHARE = 0.3


class Keys(BaseModel):
    """A default of 0 or "" stands for a key that was not given."""

    model_config = ConfigDict(extra="forbid", frozen=True)


class TopLevelKeys(Keys):
    title: Text = "Comparison of methods"
    seed: StrictInt = Field(0, description="a whole number")
    repeats: Count = 0
    metrics: Sequence[Any] = Field(
        ("mse", "inclusion-error", "tau-risk"), min_length=1, description="a list of one or more metrics"
    )
    scorers: Sequence[Any] = Field((), description="a list of scorers")
    baseline: Text = ""
    test_share: Share = 0.2
    validation_share: Share = 0.0
    level: Share = 0.95
    significance: Any = "nemenyi"
    time_limit: float = Field(3600, strict=True, gt=0, description="a number of seconds above 0")
    plugins: Sequence[Path] = Field((), description="a list of Python files")
    datasets: Tables
    methods: Tables


class GridKeys(Keys):
    """The keys of a [[datasets]] or [[methods]] table that are not axes of its grid."""

    label: Text = ""
    sample: Count = 0


class DatasetKeys(GridKeys):
    repeats: Count = 0


class PriorKnowledge(Keys):
    """What a method is told about the columns and the assignment."""

    pre: Columns = ()
    post: Columns = ()
    randomized: StrictBool = Field(default=False, description="true or false")


def validate_keys[K: Keys](model: type[K], table: Mapping[str, Any]) -> K:
    """Parse `table` as `model`, or raise InputError with the key as the config spells it."""
    original_keys = {str(key).replace("-", "_").casefold(): key for key in table}
    try:
        return model.model_validate({name: table[key] for name, key in original_keys.items()})
    except ValidationError as error:
        detail = min(error.errors(), key=lambda detail: detail["type"] != "extra_forbidden")  # misspellings first
    name = str(detail["loc"][0])
    if name not in model.model_fields:
        raise build_unknown_key_error(original_keys[name], [key.replace("_", "-") for key in model.model_fields])
    if name not in original_keys:
        raise InputError(f"A study needs at least one [[{name}]] table.")
    expected = model.model_fields[name].description
    raise InputError(f"{name.replace('_', '-')} must be {expected}, but it is {table[original_keys[name]]!r}.")


def build_unknown_key_error(key: str, allowed: Sequence[str]) -> InputError:
    return InputError(f"There is no key {key!r}. {suggest_choices(key, allowed)}")
