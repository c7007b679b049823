"""A fit without its rows, and the model file that holds one."""

import zipfile
import zlib
from collections.abc import Mapping
from compression.zstd import ZstdError
from functools import partial
from importlib.metadata import version
from lzma import LZMAError
from pathlib import Path
from typing import TYPE_CHECKING, Any

from attrs import asdict, frozen

from .. import services
from ..data.capabilities import Serializable, supports
from ..data.predictor import Predictor, StandalonePredictor
from ..data.rule import Rule
from ..data.scoring import Scoring
from ..errors import HtefsError, InputError
from ..files import replace_atomically
from ..plugin_api.registry import find_entry
from .archive import read_archive, write_archive
from .monitoring import Profiles, compute_profiles

if TYPE_CHECKING:
    from ..data.result import Result

FORMAT, FORMAT_VERSION = "htefs model", 3
# A damaged header can name any compression method that zipfile has.
DAMAGED_FILE_ERRORS = (
    *(zipfile.BadZipFile, zlib.error, ZstdError, LZMAError, EOFError),
    *(LookupError, RuntimeError, TypeError, ValueError),
)
PICKLE_SUFFIXES = (".pkl", ".pickle")
STORED = {"estimator": "effects", "inference": "intervals"}
"""The part of a predictor that each slot's plugin made."""


@frozen(eq=False)
class SerializedModel:
    """What it takes to score new rows, and to say what the fit found."""

    scoring: Scoring
    profiles: Profiles
    plugins: Mapping[str, str]
    """The names of the estimator and the inference, which restore what they stored."""
    facts: Mapping[str, Any]
    """The options, the roles, the summary and the like, as plain data."""
    rule: Rule | None = None

    @classmethod
    def from_result(cls, result: Result, summary: str, rule: Rule | None = None) -> SerializedModel:
        options = {**result.options, "random_state": result.problem.seed}
        if options.get("descriptions") is not None:
            options["descriptions"] = dict(options["descriptions"])
        profiles = compute_profiles(result.problem, result.selection.kept)
        plugins = {slot: result.parts.entry(slot).name for slot in STORED}
        facts = {**collect_facts(result), "options": options, "summary": summary}
        return cls(result.scoring.detached(), profiles, plugins, facts, rule)

    @property
    def needs_pickle(self) -> list[str]:
        """The slots whose plugin's work cannot be stored as plain data."""
        predictors = self.scoring.predictors
        return [
            slot
            for slot, part in STORED.items()
            if not all(_is_serializable(getattr(predictor, part)) for predictor in predictors)
        ]

    def to_data(self) -> dict[str, Any]:
        scoring = self.scoring
        return {
            "format": FORMAT,
            "format_version": FORMAT_VERSION,
            "htefs_version": version("htefs"),
            "plugins": self.plugins,
            "encoder": scoring.encoder.to_data(scoring.kept),
            "kept": scoring.kept,
            "arms": scoring.arms,
            "predictors": [_serialize_predictor(predictor) for predictor in scoring.predictors],
            "profiles": self.profiles,
            "facts": self.facts,
            "rule": self.rule and asdict(self.rule),
        }

    @classmethod
    def from_data(cls, data: Mapping[str, Any]) -> SerializedModel:
        if data["format"] != FORMAT:
            raise ValueError("it is not a model")
        if data["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"This model was saved by htefs {data['htefs_version']}, in version {data['format_version']} of the "
                f"format. htefs {version('htefs')} reads up to version {FORMAT_VERSION}. Upgrade htefs."
            )
        data = _from_version_1(data) if data["format_version"] == 1 else data
        predictors = [_deserialize_predictor(predictor, data["plugins"]) for predictor in data["predictors"]]
        scoring = Scoring(services.Encoder.from_data(data["encoder"]), data["kept"], data["arms"], predictors)
        rule = data["rule"] and Rule(**data["rule"])
        return cls(scoring, data["profiles"], data["plugins"], data["facts"], rule)

    def write(self, path: Path) -> None:
        for slot in self.needs_pickle:
            raise InputError(
                f"The {slot} {self.plugins[slot]!r} cannot be stored as plain data, which is all that {path.name} may "
                f"hold. Save it as a pickle, under a name that ends in {PICKLE_SUFFIXES[0]}."
            )
        with replace_atomically(path) as temporary_path:
            write_archive(temporary_path, self.to_data())

    @classmethod
    def read(cls, path: Path) -> SerializedModel:
        """This never unpickles."""
        if not path.is_file():
            raise InputError(f"There is no file {path}.")
        try:
            return cls.from_data(read_archive(path))
        except HtefsError:
            raise
        except DAMAGED_FILE_ERRORS as error:
            raise InputError(
                f"{path.name} is damaged, or is not a model of htefs ({error}). A pickle that you trust opens only "
                f"under a name that ends in {' or '.join(PICKLE_SUFFIXES)}."
            ) from error


def collect_facts(result: Result) -> dict[str, Any]:
    """What `HTEFS` shows of a fit, besides its effects."""
    several = len(result.comparisons) > 1
    return {
        "columns": result.prepared.labels,
        "roles": result.roles.to_dict("list"),
        "population": result.population,
        "arguments": result.prepared.facts.get("arguments", {}),
        "event_label": result.prepared.event,
        "horizon": result.problem.options.get("horizon"),
        "notes": result.notes,
        "questions": result.questions,
        "readings": [
            reading | ({"arm": comparison.prepared.treated} if several else {})
            for comparison in result.comparisons
            for reading in comparison.readings
        ],
    }


def _is_serializable(part: Any) -> bool:
    return supports(part, Serializable)


def _serialize_predictor(predictor: Predictor) -> dict[str, Any]:
    """What has no plain form stays an object, for a pickle."""

    def store_effects(effects: Any) -> Any:
        return effects.to_data() if _is_serializable(effects) else effects

    intervals: Any = predictor.intervals
    return {
        "effects": store_effects(predictor.effects),
        "intervals": intervals.to_data(store_effects) if _is_serializable(intervals) else intervals,
        "others": [_serialize_predictor(other) for other in predictor.others],
    }


def _deserialize_predictor(data: Mapping[str, Any], plugins: Mapping[str, str]) -> StandalonePredictor:
    def restore_part(slot: str, stored: Any, *context: Any) -> Any:
        factory: Any = isinstance(stored, Mapping) and find_entry(slot, plugins[slot]).factory()
        return factory.from_data(stored, *context) if factory else stored

    effects = restore_part("estimator", data["effects"])
    intervals = restore_part("inference", data["intervals"], effects, partial(restore_part, "estimator"))
    return StandalonePredictor(effects, intervals, [_deserialize_predictor(other, plugins) for other in data["others"]])


def _from_version_1(data: Mapping[str, Any]) -> dict[str, Any]:
    """It had one monitor and one inference, and named neither."""

    def convert_predictor(old: Mapping[str, Any]) -> dict[str, Any]:
        return {"effects": old["effects"], "intervals": old, "others": list(map(convert_predictor, old["others"]))}

    return {
        **data,
        "plugins": {"estimator": data["estimator"], "inference": "bootstrap"},
        "predictors": list(map(convert_predictor, data["predictors"])),
        "profiles": {"drift": data["profile"]},
    }
