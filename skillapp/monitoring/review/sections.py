"""One part of a review, in the one shape that the page and every file format render."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import StrEnum
from typing import Any, TypeVar

Value = str | int | float | None
T = TypeVar("T")


class Unit(StrEnum):
    TEXT = "text"
    COUNT = "count"
    RATE = "rate"
    """From 0 to 1."""
    MS = "ms"


@dataclass(frozen=True)
class Column:
    key: str
    """The column's name in JSON and CSV."""
    title: str
    unit: Unit = Unit.TEXT
    better: str = ""
    """The direction in which a `Compared` figure improves: "up", "down" or ""."""


@dataclass(frozen=True)
class Link:
    value: Value
    path: str
    """A path in the console, as `reverse` gives it."""


@dataclass(frozen=True)
class Compared:
    value: float | None
    before: float | None
    """The value in the week before."""
    path: str = ""
    small: bool = False
    """One of the two comes from so few calls that the change would be noise."""
    clear: bool = True
    """False when chance would explain the change, which is then shown without a colour."""


Cell = Value | Link | Compared


class LazyRows(Sequence[Sequence[Cell]]):
    """Makes a row when it is read, since a page shows only the first of thousands."""

    def __init__(self, subjects: Sequence[T], row_of: Callable[[T], Sequence[Cell]]) -> None:
        self._subjects, self._row_of = subjects, row_of

    def __len__(self) -> int:
        return len(self._subjects)

    def __getitem__(self, place: int | slice) -> Any:
        if isinstance(place, slice):
            return list(map(self._row_of, self._subjects[place]))
        return self._row_of(self._subjects[place])


@dataclass(frozen=True)
class Section:
    """All text is plain, and figures are bare numbers: each format escapes and formats them. None is "no data"."""

    key: str
    title: str
    sentence: str
    """The answer, or when there are no rows, why not and what to do."""
    columns: Sequence[Column] = ()
    rows: Sequence[Sequence[Cell]] = ()
    link: Link | None = None
    """The page that has more."""

    def records(self) -> list[dict[str, Value]]:
        """The rows by column key. A `Compared` cell also fills `<key>_before`."""
        return [
            {key: value for column, cell in zip(self.columns, row, strict=True) for key, value in _values(column, cell)}
            for row in self.rows
        ]


def value_of(cell: Cell) -> Value:
    return cell.value if isinstance(cell, Link | Compared) else cell


def _values(column: Column, cell: Cell) -> Iterator[tuple[str, Value]]:
    yield column.key, value_of(cell)
    if isinstance(cell, Compared):
        yield f"{column.key}_before", cell.before
