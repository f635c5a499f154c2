"""Turns a column of text cells into numbers, booleans, times or labels, and guesses at none."""

import re
import unicodedata
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, NoReturn

import pyarrow as pa
import pyarrow.compute as pc

from gpu_gbm.errors import InputError

# In lower case. Among labels, only an empty cell is missing: "NA" is also Namibia.
MISSING = ["", "na", "n/a", "n.a.", "#n/a", "<na>", "nan", "nat", "null", "none", "\\n"]
MISSING += ["?", "-", "--", ".", "\N{EN DASH}", "\N{EM DASH}"]
SAMPLE_ROWS = 1000

_NUMBER = r"(?i)^[-+]?((\d+[.,]?\d*|[.,]\d+)(e[-+]?\d+)?|inf|infinity)$"
_GROUPED = r"^[-+]?[1-9]\d{0,2}[.,]\d{3}$"  # a thousand and more, or one and a fraction
_MARKS = "\\-+()'$%€£¥ \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}\N{MINUS SIGN}\u2019"
_DRESSED_NUMBER = rf"^[{_MARKS}<>=\"]*([A-Z]{{3}} )?[.,]?\d[\d.,eE{_MARKS}\"]*( [^\d ]{{1,4}})?$"
_DATE = (
    r"(?i)^(\d{1,4}[-/.]\d{1,2}[-/.]\d{1,4}|\d{1,2}[-. ]+[a-z]{3,9}[-., ]+\d{2,4}"
    r"|[a-z]{3,9}\.? \d{1,2},? \d{4})([ T,]+\d{1,2}:\d\d.*)?$"
)
_TIME_TYPES = (pa.date32(), pa.timestamp("us"), pa.timestamp("us", "UTC"), pa.timestamp("ns"))


def is_number(cell: str) -> bool:
    return re.match(_NUMBER, cell.strip()) is not None


def is_missing(cell: str) -> bool:
    return cell.strip().lower() in MISSING


def has_decimal_commas(table: pa.Table) -> bool:
    """Whether the first rows have a comma that can only be a decimal mark, and no such point."""
    chunks = [chunk for column in table[:SAMPLE_ROWS].columns for chunk in column.chunks]
    cells = pc.utf8_trim_whitespace(pa.chunked_array(chunks, pa.string()))
    clear = cells.filter(pc.and_not(_matches(cells, _NUMBER), _matches(cells, _GROUPED)))
    return _any(pc.match_substring(clear, ",")) and not _any(pc.match_substring(clear, "."))


@dataclass(frozen=True)
class Cells:
    """One column of a text file."""

    text: pa.ChunkedArray
    where: str  # the file and the column, for messages
    decimal_commas: bool
    bare: bool  # whether the file was read as having no header

    def inferred(self) -> pa.ChunkedArray:
        """Values if every cell is one, and labels if most are plainly not. Otherwise an error."""
        if (values := self._values()) is not None:
            return values
        distinct = pc.unique(self._present()).drop_null()
        if 2 * pc.sum(_matches(distinct, f"{_DRESSED_NUMBER}|{_DATE}")).as_py() >= len(distinct):
            self._refuse(", or list the column in categorical_feature")
        return self.labels()

    def values(self) -> pa.ChunkedArray:
        """Numbers, booleans or times."""
        values = self._values()
        return self._refuse("") if values is None else values

    def categories(self) -> pa.ChunkedArray:
        """Codes as in LightGBM if all are plain whole numbers, and otherwise labels."""
        present = self._present()
        if _any(pc.invert(_matches(present, r"^-?(0|[1-9]\d{0,14})(\.0*)?$"))):
            return self.labels()
        return present.cast(pa.float64())

    def labels(self, known: Collection[str] = ()) -> pa.ChunkedArray:
        """Texts that look alike become one label: the `known` one, or else the commonest."""
        counts = pc.value_counts(self.text.drop_null())
        distinct = counts.field("values").take(pc.sort_indices(counts.field("counts")))
        texts, exact = distinct.to_pylist(), set(known)
        by_look: dict[str, str | None] = {_look(text): text.strip() or None for text in texts}
        by_look |= {_look(label): label for label in known}
        labels = [text if text in exact else by_look[_look(text)] for text in texts]
        return pa.array(labels, pa.string()).take(pc.index_in(self.text, distinct))

    def _present(self) -> pa.ChunkedArray:
        trimmed = pc.utf8_trim_whitespace(self.text)
        return pc.if_else(pc.is_in(pc.utf8_lower(trimmed), pa.array(MISSING)), None, trimmed)

    def _values(self) -> pa.ChunkedArray | None:
        if not self.decimal_commas and (numbers := _cast(self.text, pa.float64())) is not None:
            return numbers  # the usual case, in one pass
        present = self._present()
        if (numbers := _cast(self._with_points(present), pa.float64())) is not None:
            return numbers
        lower = pc.utf8_lower(present)
        if not _any(pc.invert(_matches(lower, "^(true|false)$"))):
            return pc.equal(lower, "true")
        times = (_cast(present, kind) for kind in _TIME_TYPES)
        return next((column for column in times if column is not None), None)

    def _with_points(self, cells: pa.ChunkedArray) -> pa.ChunkedArray:
        """Among decimal commas a point groups thousands, so it is made unreadable."""
        cells = pc.replace_substring(cells, "\N{MINUS SIGN}", "-")
        if not self.decimal_commas:
            return cells
        return pc.replace_substring(pc.replace_substring(cells, ".", "_"), ",", ".")

    def _refuse(self, alternative: str) -> NoReturn:
        """Name the first cell that keeps the column from being read."""
        present = self._present()
        is_date = _matches(present, _DATE)
        if 2 * pc.sum(is_date).as_py() > pc.count(present).as_py():
            readable = _matches(present, r"^\d{4}-\d\d-\d\d")
            advice = "Write all its dates in one ISO 8601 form, such as 2024-01-31 or with 09:30:00"
        else:
            points = self._with_points(present)
            readable = pc.and_not(_matches(points, _NUMBER), pc.match_substring(points, ","))
            example = "1234,5" if self.decimal_commas else "1234.5"
            advice = f"Write plain numbers such as {example}, and leave missing ones empty"
        row = pc.index(readable, False).as_py()
        found = f"has {present[row].as_py()[:60]!r} in row {row + 1}" if row >= 0 else "is mixed"
        names = " If that row has the columns' names, set header=true." * (row == 0 and self.bare)
        raise InputError(f"{self.where} {found}. {advice}{alternative}.{names}")


def _look(text: str) -> str:
    """The same for texts that differ only in their spaces, or in how accents are composed."""
    return " ".join(unicodedata.normalize("NFC", text).split())


def _cast(cells: pa.ChunkedArray, kind: pa.DataType) -> pa.ChunkedArray | None:
    with suppress(pa.ArrowInvalid):
        cells[:SAMPLE_ROWS].cast(kind)  # Arrow goes on to the end after a failure, and slowly
        return cells.cast(kind)
    return None


def _matches(cells: Any, pattern: str) -> Any:
    return pc.match_substring_regex(cells, pattern)


def _any(flags: Any) -> bool:
    return bool(pc.any(flags).as_py())
