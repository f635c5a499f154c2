"""How the values of a data frame's column become the numbers that trees split."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from enum import StrEnum
from functools import cached_property
from numbers import Real
from typing import Any, Self, TypeAlias

import numpy as np

from gpu_gbm.errors import InputError

Label: TypeAlias = str | float  # as JSON can hold it; integers and booleans count as floats
_NUMBERS = (float, int, np.bool_, Decimal, Real)
_SECOND = np.timedelta64(1, "s")


class Kind(StrEnum):
    """What a column holds. The values go into the model file and into error messages."""

    NUMBER = "numbers"
    CATEGORY = "categories"
    ORDERED = "ordered categories"
    DATE = "dates"  # with or without a time of day; this and those below are read in seconds
    INSTANT = "dates with a time zone"
    DURATION = "durations"
    TIME = "times of day"


@dataclass(frozen=True)
class Coding:
    kind: Kind = Kind.NUMBER
    labels: tuple[Label, ...] = ()  # by code
    spelled: bool = False  # whether some are only the text of a date, an interval or the like
    inferred: bool = field(default=False, compare=False)  # text, and not declared as categories

    @property
    def has_labels(self) -> bool:
        return self.kind in (Kind.CATEGORY, Kind.ORDERED)

    def read(self, value: Any, column: str) -> float:
        """One value's number: NaN if it is missing, or a category that has no code."""
        if is_missing(value):
            return math.nan
        if self.has_labels:
            return self._code(as_label(value), column)
        kind, number = measure(value)
        if kind is not self.kind:
            raise self.changed(column, repr(value))
        return number

    def changed(self, column: str, found: str) -> InputError:
        return InputError(f"Column {column!r} held {self.kind} in training, but now has {found}.")

    def extended(self, other: "Coding") -> Self:
        """With codes for the categories of `other` too. In an order, new ones have no place."""
        if self.kind is not Kind.CATEGORY:
            return self
        new = tuple(label for label in other.labels if self._find(label) is None)
        return replace(self, labels=self.labels + new, spelled=self.spelled or other.spelled)

    def _code(self, label: Label, column: str) -> float:
        if (code := self._find(label)) is not None:
            return code
        is_text = isinstance(label, str)
        if self._forms != {not is_text}:
            return math.nan
        # A reader of files gives 7 or "7" by what else the column holds, so either may be new.
        if (as_number(label) is not None) if is_text else self._codes_by_number:
            return math.nan
        raise InputError(
            f"Column {column!r} had categories such as {self.labels[0]!r} in training, which "
            f"{label!r} cannot be matched with."
        )

    def _find(self, label: Label) -> int | None:
        code = self._codes.get(label)
        if code is None and self._forms == {not isinstance(label, str)}:
            return self._codes_by_number.get(as_number(label))
        return code

    @cached_property
    def _codes(self) -> dict[Label, int]:
        return {label: code for code, label in enumerate(self.labels)}

    @cached_property
    def _forms(self) -> set[bool]:
        """Whether each label is text."""
        return {isinstance(label, str) for label in self.labels}

    @cached_property
    def _codes_by_number(self) -> dict[float | None, int]:
        """Empty if two labels, such as "7" and "07", spell one number."""
        pairs = [pair for pair in enumerate(map(as_number, self.labels)) if pair[1] is not None]
        codes = {number: code for code, number in pairs}
        return codes if len(codes) == len(pairs) else {}


Codings: TypeAlias = Mapping[int, Coding]  # by column; one that is left out holds numbers
NUMBERS = Coding()


def is_missing(value: Any) -> bool:
    """None, or what does not equal itself: NaN, NaT and pandas' NA."""
    if value is None or not isinstance(value, Hashable):
        return value is None
    same: object = value == value
    return not (isinstance(same, bool | np.bool_) and same)


def measure(value: Any) -> tuple[Kind, float]:
    """What a value is, and its number. Whatever has none can only be a category."""
    if isinstance(value, np.datetime64 | np.timedelta64):
        return Kind.DATE if value.dtype.kind == "M" else Kind.DURATION, float(seconds(value))
    if isinstance(value, _NUMBERS):
        return Kind.NUMBER, float(value)
    if isinstance(value, datetime) and value.tzinfo:
        return Kind.INSTANT, measure(value.astimezone(UTC).replace(tzinfo=None))[1]
    if isinstance(value, date | timedelta):
        exact = getattr(value, "asm8", value)  # pandas' own types keep their nanoseconds there
        return measure((np.datetime64 if isinstance(value, date) else np.timedelta64)(exact))
    if isinstance(value, time):
        return Kind.TIME, measure(datetime.combine(date(1970, 1, 1), value, None))[1]
    return Kind.CATEGORY, math.nan


def seconds(times: Any) -> Any:
    """NumPy's durations, or its dates since 1970, as float64. The bits are alike for any unit."""
    whole = times.astype(f"{times.dtype.kind}8[s]")
    return whole.astype("m8[s]") / _SECOND + (times - whole) / _SECOND


def as_label(value: Any) -> Label:
    """A category in the one form that it has whichever library it came from."""
    if isinstance(value, str):
        return str.__str__(value)  # of an enum too, its value
    if isinstance(value, bool | np.bool_):
        return bool(value)
    kind, number = measure(value)
    if kind is Kind.NUMBER:
        return int(value) if number.is_integer() else number
    if kind in (Kind.DATE, Kind.INSTANT):
        return str(np.datetime_as_string(np.datetime64(round(number * 1e6), "us"), "auto"))
    return f"{number} s" if kind is Kind.DURATION else str(value)


def as_number(label: Label) -> float | None:
    """The number that a label is or spells, if any."""
    if not isinstance(label, str):
        return label
    try:
        number = int(label) if label.isdigit() else float(label)
    except ValueError:
        return None
    return number if number - number == 0 and "_" not in label else None  # not "Nan" or "1_0"
