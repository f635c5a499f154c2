"""The columns that a model was trained on, and how an input's columns are matched to them."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, override

import numpy as np

from gpu_gbm import dialect
from gpu_gbm.backend.records import HostArray
from gpu_gbm.errors import InputError
from gpu_gbm.model.column_encoding import NUMBERS, ColumnEncoding, ColumnEncodings, Kind, Label
from gpu_gbm.model.format import as_texts

_UNSAFE = re.compile(r'[\s\x00-\x1f\ud800-\udfff",:\[\]{}]|^$')
UNUSED = "none"  # the range of a feature that cannot be split
ABSENT = -1  # the position of a feature that an input lacks


def plain_name(name: str) -> str:
    """A column name as LightGBM's format can hold it."""
    return _UNSAFE.sub("_", name)


@dataclass(frozen=True)
class DefaultNames(Sequence[str]):
    """Of columns that have none. They are spelled only when read, as there may be millions."""

    columns: int

    @override
    def __len__(self) -> int:
        return self.columns

    @override
    def __getitem__(self, index: Any) -> Any:
        return f"Column_{range(self.columns)[index]:d}"

    @override
    def __iter__(self) -> Iterator[str]:
        return (f"Column_{index}" for index in range(self.columns))


@dataclass(frozen=True, eq=False)
class Ranges:
    """What training saw in each column. It becomes text only when the model is written."""

    used: HostArray  # bool
    lowest: HostArray
    highest: HostArray
    categories: Mapping[int, HostArray]  # by categorical feature

    def __iter__(self) -> Iterator[str]:
        texts = np.full(len(self.used), UNUSED, object)
        lowest, highest = (as_texts(ends[self.used]) for ends in (self.lowest, self.highest))
        texts[self.used] = "[" + lowest + ":" + highest + "]"
        for feature, codes in self.categories.items():
            texts[feature] = ":".join(map(str, codes.tolist()))
        yield from texts


@dataclass(frozen=True)
class Schema:
    names: Sequence[str]  # a tuple, if `named`
    named: bool  # whether the user gave the names; if not, columns are taken by position
    ranges: Iterable[str]  # the file's `feature_infos`: each column's range or categories
    encodings: ColumnEncodings = field(default_factory=dict)
    # LightGBM's file lists a frame's category labels without their columns. For such a model,
    # `encodings` is only what the rest of the file suggests.
    loose_labels: tuple[tuple[Label, ...], ...] = ()
    column_names: Sequence[str] = ()  # the training frame's own, if `feature_name` replaced them
    label_index: int | None = 0  # the label's place among a file's columns; None if not known

    @cached_property
    def categorical_features(self) -> list[int]:
        return [i for i, text in enumerate(self.ranges) if text != UNUSED and text[0] != "["]

    def category_text(self, feature: int, code: int) -> str:
        """How people know a category: by its label, or else by its code."""
        labels = self.encodings.get(feature, NUMBERS).labels
        label = labels[code] if 0 <= code < len(labels) and labels[code] is not None else code
        return label if isinstance(label, str) else str(label).removesuffix(".0")

    @property
    def pandas_categorical(self) -> list[list[Label]] | None:
        """LightGBM's lists. It could not match spelled labels; without them it refuses a frame."""
        lists = self.loose_labels or [
            own.labels
            for _, own in sorted(self.encodings.items())
            if own.has_labels and not own.spelled
        ]
        return [  # pandas needs a distinct label for each code
            [f"(unused {code})" if label is None else label for code, label in enumerate(labels)]
            for labels in lists
        ] or None

    @cached_property
    def ignored(self) -> frozenset[int]:
        """The features that stand for a file's weights and the like. An input may lack them."""
        return frozenset(at for at, own in self.encodings.items() if own.kind is Kind.IGNORED)

    def encodings_with(self, labelled: Sequence[int]) -> ColumnEncodings:
        """The encodings, for an input in which the `labelled` features are text or categories."""
        if self.loose_labels and len(labelled) == len(self.loose_labels):
            pairs = zip(labelled, self.loose_labels, strict=True)
            kinds = [Kind.ORDERED if text[0] == "[" else Kind.CATEGORY for text in self.ranges]
            return {feature: ColumnEncoding(kinds[feature], labels) for feature, labels in pairs}
        if self.loose_labels and not self.encodings:
            raise InputError(
                f"This LightGBM model was trained on {len(self.loose_labels)} category columns, "
                f"but the data has {len(labelled)}. Pass a frame with those columns as categories."
            )
        return self.encodings

    @cached_property
    def _in_order(self) -> HostArray:
        return np.arange(len(self.names), dtype=np.int64)

    def locate(
        self, names: Sequence[str] | None, width: int, by_name_only: bool = False
    ) -> HostArray:
        """Each feature's position in an input that has `width` columns and perhaps `names`.

        That of an ignored feature may be ABSENT.
        """
        if names is None or not self.named:
            return self._by_position(width)
        if tuple(names) == self.names:
            return self._in_order

        # A model from LightGBM knows only the plain names. An exact match wins.
        positions = {plain_name(name): position for position, name in enumerate(names)}
        positions |= {name: position for position, name in enumerate(names)}
        renamed = self.column_names and all(name in positions for name in self.column_names)
        wanted = self.column_names if renamed else self.names
        needed = [name for at, name in enumerate(wanted) if at not in self.ignored]
        if missing := [name for name in needed if name not in positions]:
            in_place = all(positions.get(name, at) == at for at, name in enumerate(wanted))
            is_lenient = dialect.current.reads_renamed_columns and not by_name_only
            if is_lenient and in_place and width == len(wanted):
                return self._in_order
            more = f" and {len(missing) - 5} more" if len(missing) > 5 else ""
            listed = ", ".join(map(repr, missing[:5]))
            raise InputError(f"The data lacks columns that the model needs: {listed}{more}.")
        counts = Counter(names)
        if repeated := [name for name in needed if counts[name] > 1]:
            raise InputError(f"The data has more than one column named {repeated[0]!r}.")
        return np.array([positions.get(name, ABSENT) for name in wanted], np.int64)

    def _by_position(self, width: int) -> HostArray:
        if width == len(self.names):
            return self._in_order
        if width != len(self.names) - len(self.ignored):
            raise InputError(
                f"The model has {len(self.names)} features, but the data has {width} columns."
            )
        is_read = ~np.isin(self._in_order, list(self.ignored))
        return np.where(is_read, is_read.cumsum() - 1, ABSENT)
