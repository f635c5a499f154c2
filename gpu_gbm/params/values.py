"""Reads a parameter's value, given as a Python object or as text, into its declared type."""

import json
import math
import operator
import re
from collections.abc import Callable, Iterable, Mapping
from collections.abc import Set as AbstractSet
from typing import Any

_TRUTH = {"true": True, "+": True, "1": True, "false": False, "-": False, "0": False}
_GROUP = r"\[([^\[\]]*)\]"


def _flag(value: Any) -> bool:
    return _TRUTH[str(value).strip().lower()]


def _number(value: Any) -> float:
    if isinstance(value, bool) or math.isnan(number := float(value)):
        raise ValueError(value)
    return number


def _integer(value: Any) -> int:
    if not (number := _number(value)).is_integer():
        raise ValueError(value)
    return operator.index(value) if hasattr(value, "__index__") else int(number)


def _text(value: Any) -> str:
    if callable(value):
        raise TypeError(value)
    return str(value).strip()


def _items(value: Any) -> Iterable[Any]:
    if isinstance(value, str):
        inner = re.sub(r"^\s*\(([-+.,\d\s]*)\)\s*$", r"\1", value)  # as XGBoost spells numbers
        return [item.strip() for item in inner.split(",") if item.strip()]
    if isinstance(value, Mapping):
        raise TypeError(value)
    if isinstance(value, AbstractSet):  # whose own order changes from run to run
        return sorted(value, key=str)
    return value if isinstance(value, Iterable) else [value]


def _single(read: Callable[[Any], object]) -> Callable[[Any], object]:
    """LightGBM joins a list with commas, so a list of one item stands for that item."""

    def read_single(value: Any) -> object:
        is_array = getattr(value, "ndim", 0) > 0
        if is_array or isinstance(value, list | tuple):
            (value,) = value
        return read(value)

    return read_single


def _list_of(read: Callable[[Any], object]) -> Callable[[Any], tuple[object, ...]]:
    return lambda value: tuple(map(read, _items(value)))


def _one_or_more_numbers(value: Any) -> float | tuple[float, ...]:
    first, *others = map(_number, _items(value.tolist() if hasattr(value, "tolist") else value))
    return (first, *others) if others else first


def _columns(value: Any) -> tuple[int | str, ...]:
    if not isinstance(value, str):
        return tuple(item if isinstance(item, str) else _integer(item) for item in _items(value))
    if value.startswith("name:"):
        return tuple(_items(value.removeprefix("name:")))
    return () if value == "auto" else tuple(map(_integer, _items(value)))


def _column(value: Any) -> int | str:
    return str(value) if isinstance(value, str) else _integer(value)


def _groups(value: Any) -> tuple[object, ...]:
    """In text, names need no quotes: `[age,debt],[2]`."""
    if isinstance(value, str):
        try:
            value = json.loads(f"[{value}]")
        except json.JSONDecodeError:
            if not re.fullmatch(rf"\s*{_GROUP}(\s*,\s*{_GROUP})*\s*", value):
                raise
            value = re.findall(_GROUP, value)
    return tuple(map(_list_of(_column), value))


def by_column(value: Any) -> Mapping[int | str, Any] | None:
    """The entries of a dict, or of text such as `age:1,debt:-1`. None for any other value."""
    if isinstance(value, str) and ":" in value:
        pairs = [item.rsplit(":", 1) for item in _items(value)]
        value = {name.strip(): entry for name, entry in pairs}
        if len(value) < len(pairs):
            raise ValueError(pairs)
    return {_column(key): value[key] for key in value} if isinstance(value, Mapping) else None


# By declared type: how to read it, and what to call it. A reader raises one of UNREADABLE.
READERS: dict[object, tuple[Callable[[Any], Any], str]] = {
    bool: (_single(_flag), "true or false"),
    int: (_single(_integer), "an integer"),
    int | None: (_single(_integer), "an integer"),
    float: (_single(_number), "a number"),
    float | tuple[float, ...]: (_one_or_more_numbers, "a number or a list of numbers"),
    str: (_single(_text), "a string"),
    tuple[int, ...]: (_list_of(_integer), "a list of integers"),
    tuple[float, ...]: (_list_of(_number), "a list of numbers"),
    tuple[str, ...]: (_list_of(_text), "a list of strings"),
    tuple[int | str, ...]: (_columns, "a list of column numbers or names"),
    tuple[tuple[int, ...], ...]: (_groups, "a list of lists of column numbers or names"),
}
UNREADABLE = (KeyError, OverflowError, RecursionError, TypeError, ValueError)


def as_text(value: object) -> str:
    """A value as LightGBM's model and configuration files spell it."""
    if isinstance(value, tuple):
        return ",".join(
            f"[{as_text(item)}]" if isinstance(item, tuple) else as_text(item) for item in value
        )
    if isinstance(value, bool):
        return str(int(value))
    if isinstance(value, float):
        return repr(value).removesuffix(".0")
    return "" if value is None else str(value)
