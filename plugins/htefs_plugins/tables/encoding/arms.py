"""The values of the treatment, and which of them is the control."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from attrs import evolve, frozen

from htefs_core.data.problem import Array
from htefs_core.errors import InputError

from ..limits import MAX_ARMS, MIN_ARM_ROWS
from ..missing_codes import find_nonresponse_labels, is_nonresponse, normalize_words
from ..notations import WORDS, YES_NO
from ..values import Labels, check_finite, format_value, interpret_column

TREATMENT_TYPES = ("auto", "arms", "dose")
# The numbers of distinct values that a declared dose needs, and from which one is considered without a declaration.
MIN_DOSE_COUNT, MIN_AUTOMATIC_DOSE_COUNT = 3, 5
DOSE_HINT = ' If it is a dose, pass --treatment-type dose or treatment_type="dose".'

_CONTROL = re.compile(
    r"(control|ctrl|ctl|placebo|sham|comparison|holdout|hold out|wait ?list|no|not|non|without|never)\b.*"
    r"|un(treated|exposed)|non(treated|exposed)|none|nothing|false|off|baseline|reference|usual care|care as usual"
    r"|treatment as usual|standard (of )?care|(group|arm) control"
)
_STATUS_QUO = re.compile(
    r"\b(standard|usual|current|existing|default|regular|normal|routine|conventional|traditional|original|old"
    r"|status quo)\b"
)
_DENIAL = re.compile(r"(no|not|non|without|never|none|nothing|off)\b.*|non.*")
_CODED = re.compile(r"\d ?[_.:=)-]\D")
_TREATED = re.compile(r"(treated|treatment|intervention|experimental|exposed)\b.*|treat|test|variant|yes|true")


@frozen(eq=False)
class Arms:
    """A treatment column as its distinct values, and each row's index into them (-1 if missing)."""

    name: Any
    values: list[Any]
    codes: Array
    numbers: list[float] | None
    """What the values count as, if they are numbers, booleans or yes and no."""
    first_ordered: int | None = None
    """The arm that an ordered category, such as a labelled code of Stata or SPSS, puts first."""
    doses: Array | None = None
    """For a continuous treatment, each row's dose. The arms are then its lower and its higher half."""
    notes: tuple[str, ...] = ()

    @classmethod
    def from_series(cls, treatment: pd.Series) -> Arms:
        parsed = interpret_column(treatment)
        if isinstance(parsed, Labels):
            if (answered := mask_nonresponses(treatment, parsed)) is not None:
                return cls.from_series(answered)
            return cls(treatment.name, parsed.texts, parsed.codes, None, find_first_ordered_label(treatment, parsed))
        if words := [text for text in parsed.unparsed_counts if not is_nonresponse(text)]:
            raise InputError(
                f"The treatment {treatment.name!r} holds numbers, but also {words[0]!r}. Correct that value."
            )
        check_finite(treatment.name, parsed.values)
        codes, numbers = _factorize_numbers(parsed.values)
        values: list[Any] = [int(number) if number.is_integer() else number for number in numbers.tolist()]
        if parsed.is_date or parsed.notation == WORDS or treatment.dtype.kind == "b":
            examples = (treatment.iloc[int(np.argmax(codes == code))] for code in range(min(len(values), MAX_ARMS)))
            values[:MAX_ARMS] = [_convert_label(example) for example in examples]
        return cls(treatment.name, values, codes, numbers.tolist())

    def select_compared(self, control: Any, treated: Any) -> tuple[int, ...]:
        """The control arm, and then the treated arm or, if none is named, every other."""
        if control is None or treated is None:
            self._check_count()
        low = None if control is None else self.find_index(control, "control")
        high = None if treated is None else self.find_index(treated, "treated arm")
        if low is not None and low == high:
            raise InputError(f"The control and the treated arm are both {self.values[low]!r}.")
        if low is None:
            low = 1 - high if high is not None and len(self.values) == 2 else self._find_evident_control()
        if low is None or low == high:
            raise InputError(self._format_control_request())
        return (low, *(arm for arm in range(len(self.values)) if arm != low)) if high is None else (low, high)

    def find_index(self, value: Any, role: str) -> int:
        """The arm that the user means, who may have typed a number or a boolean as text."""
        text = format_value(value)
        matches = [i for i, label in enumerate(self.values) if format_value(label) == text]
        matches = matches or [
            i for i, label in enumerate(self.values) if format_value(label).casefold() == text.casefold()
        ]
        if not matches and self.numbers is not None:
            expected = YES_NO.get(text.casefold(), pd.to_numeric(text, errors="coerce"))
            matches = [i for i, number in enumerate(self.numbers) if number == expected]
        if len(matches) != 1:
            raise InputError(
                f"The {role} {value!r} is not a value of {self.name!r}, which has {self._format_counts()}."
            )
        return matches[0]

    def _check_count(self) -> None:
        if len(self.values) < 2:
            description = f"only the value {self.values[0]!r}" if self.values else "no values"
            raise InputError(f"The treatment {self.name!r} has {description}. It needs a control and a treated arm.")
        if len(self.values) > MAX_ARMS:
            raise InputError(
                f"The treatment {self.name!r} has {len(self.values):,} different values, and the limit is {MAX_ARMS} "
                "arms. A dose must be numeric, and takes neither --control nor --treatment-type arms."
            )

    def _find_evident_control(self) -> int | None:
        if self.numbers is not None:
            is_coding = self.numbers == [1, 2] or self.numbers == [-self.numbers[1], self.numbers[1]]
            return 0 if is_coding or self.numbers[0] == 0 else None
        control = find_negative_label(self.values, _CONTROL, _TREATED)
        if control is None or self._has_other_control(control):
            return self.first_ordered if len(self.values) == 2 else None
        return control

    def _has_other_control(self, control: int) -> bool:
        """Beside "standard fee", "no fee" may be the treatment. Beside "standard dose", "placebo" is the control."""
        words = [normalize_words(value) for value in self.values]
        control_words = words.pop(control)
        is_named = _CONTROL.fullmatch(control_words) and not _DENIAL.fullmatch(control_words)
        return not is_named and any(map(_STATUS_QUO.search, words))

    def _format_control_request(self) -> str:
        start = f"The treatment {self.name!r} has"
        if len(self.values) == 2:
            return f"{start} the values {self._format_counts()}. Say which is the control, with --control or control=."
        request = f"Name the control, with --control or control=.{DOSE_HINT * self.is_numeric}"
        return f"{start} {len(self.values)} arms: {self._format_counts()}. {request}"

    @property
    def is_numeric(self) -> bool:
        """False for labels, dates, booleans and yes or no."""
        return self.numbers is not None and not any(isinstance(value, str | bool) for value in self.values[:1])

    def _format_counts(self) -> str:
        counts = np.bincount(self.codes + 1, minlength=len(self.values) + 1)[1:]
        shown = [f"{value!r} (n = {count:,})" for value, count in zip(self.values[:MAX_ARMS], counts, strict=False)]
        return ", ".join(shown) + (", ..." if len(self.values) > MAX_ARMS else "")


def read_arms(treatment: pd.Series, control: Any, treated: Any, treatment_type: Any, has_counts: bool = False) -> Arms:
    """The arms of `treatment` or, if it is a dose, its two halves. With `has_counts`, a row stands for many."""
    if not isinstance(treatment_type, str) or treatment_type not in TREATMENT_TYPES:
        raise InputError(f"treatment_type must be one of {', '.join(TREATMENT_TYPES)}, but it is {treatment_type!r}.")
    arms, names_arm = Arms.from_series(treatment), control is not None or treated is not None
    described = f"The treatment {arms.name!r} has {len(arms.values):,} different values"
    if treatment_type == "dose":
        if names_arm:
            raise InputError('A dose has no control or treated arm. With treatment_type="dose", omit both.')
        if not arms.is_numeric or len(arms.values) < MIN_DOSE_COUNT:
            raise InputError(
                f"{described}: {arms._format_counts()}. A dose needs at least {MIN_DOSE_COUNT}, all numeric."
            )
        return _coarsen_doses(arms)
    if treatment_type == "arms" or not arms.is_numeric or len(arms.values) < MIN_AUTOMATIC_DOSE_COUNT:
        return arms
    if not names_arm and _is_dose(arms, has_counts):
        note = f"{described}, so it was read as a dose."
        hint = " To compare them as arms, pass --treatment-type arms and --control." * (len(arms.values) <= MAX_ARMS)
        return evolve(_coarsen_doses(arms), notes=(note + hint,))
    if control is not None and treated is not None:
        return arms
    return evolve(arms, notes=(f"{described}, which were read as arms.{DOSE_HINT}",))


def _is_dose(arms: Arms, has_counts: bool) -> bool:
    """Whether the values cannot be arms, or lack a control and are not the consecutive codes of arms."""
    assert arms.numbers is not None
    if len(arms.values) > MAX_ARMS or (not has_counts and np.bincount(arms.codes + 1)[1:].min() < MIN_ARM_ROWS):
        return True
    is_consecutive = isinstance(arms.values[0], int) and (np.diff(arms.numbers) == 1).all()
    return arms.numbers[0] != 0 and not is_consecutive


def _coarsen_doses(arms: Arms) -> Arms:
    """Split the doses where the two parts are nearest in size."""
    assert arms.numbers is not None
    cumulative_counts = np.cumsum(np.bincount(arms.codes + 1)[1:])
    last_lower = np.abs(cumulative_counts[:-1] - cumulative_counts[-1] / 2).argmin()
    cut, codes = arms.values[last_lower], np.where(arms.codes < 0, -1, arms.codes > last_lower)
    doses = np.append(arms.numbers, np.nan)[arms.codes]
    return Arms(arms.name, [f"doses up to {cut:.3g}", f"doses above {cut:.3g}"], codes, [0.0, 1.0], doses=doses)


def find_negative_label(labels: Sequence[str], negative: re.Pattern[str], positive: re.Pattern[str]) -> int | None:
    """The one label that is `negative` or denies another ("nonsmoker"), or of two the one that is not `positive`."""
    words = [normalize_words(label) for label in labels]
    denials = {prefix + word for word in words for prefix in ("non", "not", "un", "no")}
    negatives = [i for i, word in enumerate(words) if negative.fullmatch(word) or word in denials]
    if not negatives and len(words) == 2:
        negatives = [1 - i for i, word in enumerate(words) if positive.fullmatch(word)]
    return negatives[0] if len(negatives) == 1 else None


def find_first_ordered_label(series: pd.Series, labels: Labels) -> int | None:
    """The label that an ordered category puts first, or that starts with the code 0, as "0_low" beside "1_high"."""
    if [text[:2].rstrip("_.:=)- ") for text in labels.texts] == ["0", "1"] and all(map(_CODED.match, labels.texts)):
        return 0
    if not (isinstance(series.dtype, pd.CategoricalDtype) and series.dtype.ordered):
        return None
    given = labels.codes >= 0
    return int(labels.codes[given][series.cat.codes.to_numpy()[given].argmin()])


def mask_nonresponses(series: pd.Series, labels: Labels, kept: str | None = None) -> pd.Series | None:
    """With missing values for labels such as "Don't know", or None if there are no such labels."""
    indices = [labels.texts.index(text) for text in find_nonresponse_labels(labels.texts) if text != kept]
    return series.mask(np.isin(labels.codes, indices)) if indices else None


def _factorize_numbers(values: Array) -> tuple[Array, Array]:
    """Each row's index into the sorted numbers. Nearly every treatment is 0 or 1, which needs no hashing."""
    is_one = values == 1
    if 0 < np.count_nonzero(is_one) == np.count_nonzero(values) < len(values):
        return is_one.astype(np.intp), np.array([0.0, 1.0])
    return pd.factorize(values, sort=True)


def _convert_label(value: Any) -> Any:
    return bool(value) if isinstance(value, bool | np.bool_) else format_value(value)
