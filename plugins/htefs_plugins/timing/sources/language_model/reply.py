"""The schema of a model's reply, and its recorded form. Both are untrusted input."""

from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, create_model

from htefs_core import InputError

MAX_REASON_LENGTH = 120


def _clean_reason(text: str) -> str:
    """One printable line. Backticks are dropped, because the report takes them for a column's name."""
    printable = "".join(character if character.isprintable() else " " for character in text)
    return " ".join(printable.replace("`", "").replace('"', "'").split())[:MAX_REASON_LENGTH].rstrip(". ")


# A server may ignore maxLength, so a longer reason is truncated and not refused.
Reason = Annotated[str, AfterValidator(_clean_reason), Field(json_schema_extra={"maxLength": MAX_REASON_LENGTH})]
# Constrained decoding in llama.cpp and Ollama enforces the bounds of an integer, but not those of a float.
Percent = Annotated[int, Field(ge=0, le=100, strict=True)]
Probability = Annotated[float, Field(ge=0, le=1, strict=True)]


class ColumnAnswer(BaseModel):
    reason: Reason
    percent_post_treatment: Percent


class RecordedAnswer(BaseModel):
    model_config = ConfigDict(extra="forbid")

    probability: Probability
    reason: Reason = ""


class RecordedReply(BaseModel):
    model_config = ConfigDict(extra="forbid")

    randomized: Probability
    columns: dict[str, RecordedAnswer]


def create_reply_model(keys: Iterable[str]) -> type[BaseModel]:
    """A model with a required property for each column, so that constrained decoding can omit none."""
    fields: dict[str, Any] = {f"column_{index}": (ColumnAnswer, Field(alias=key)) for index, key in enumerate(keys)}
    return create_model("Timing", percent_randomized=Percent, columns=create_model("Columns", **fields))


def to_recorded_reply(reply: BaseModel, labels_by_key: Mapping[str, str]) -> dict[str, Any]:
    """Convert an instance of `create_reply_model`."""
    data = reply.model_dump(by_alias=True)
    columns = {
        labels_by_key[key]: {"probability": answer["percent_post_treatment"] / 100, "reason": answer["reason"]}
        for key, answer in data["columns"].items()
    }
    return {"randomized": data["percent_randomized"] / 100, "columns": columns}


def merge_replies(replies: Sequence[Mapping[str, Any]]) -> dict[str, Any]:
    """Join the recorded replies on the parts of a table. A table with no column has no part."""
    return {
        "randomized": fmean([reply["randomized"] for reply in replies] or [0.5]),
        "columns": {label: answer for reply in replies for label, answer in reply["columns"].items()},
    }


def validate_recorded_reply(reply: Mapping[str, Any]) -> dict[str, Any]:
    try:
        return RecordedReply.model_validate(reply).model_dump()
    except ValidationError as error:
        raise InputError(f"The language model's recorded reply is invalid: {describe_violation(error)}") from None


def describe_violation(error: ValidationError) -> str:
    """The first violation and the count of the others, without the offending text."""
    first, *others = error.errors(include_input=False)
    location = ".".join(map(str, first["loc"]))
    return f"{first['msg']}{f' at {location!r}' if location else ''}{f' (and {len(others)} more)' if others else ''}."
